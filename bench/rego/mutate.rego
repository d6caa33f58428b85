# The changes that bench/policy.yaml asks for. Each edit has its patch operations and its notes for the annotation.
package peer.mutate

import data.peer.context
import data.peer.context.pod
import data.peer.context.policy

review := context.review({
	"allowed": true,
	"patchType": "JSONPatch",
	"patch": base64.encode(json.marshal(patch)),
	"warnings": warnings,
}) if {
	count(edits) > 0
} else := context.review({"allowed": true})

patch := array.concat([operation | some edit in edits; some operation in edit.patch], [annotation])

notes := concat("; ", [note | some edit in edits; some note in edit.notes])

annotation := add("/metadata/annotations/migwarden.io~1changes", notes) if {
	pod.metadata.annotations
} else := add("/metadata/annotations", {"migwarden.io/changes": notes})

add(path, value) := {"op": "add", "path": path, "value": value}

append(path, present, value) := add(concat("", [path, "/-"]), value) if {
	count(present) > 0
} else := add(path, [value])

# Devices

edits contains {"patch": [operation], "notes": [note]} if {
	policy.gpus
	policy.deviceGuard
	some path, container in context.containers
	not container.name in gpu_containers
	env := object.get(container, "env", [])
	not sets_devices(env)
	operation := append(concat("", [path, "/env"]), env, {"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"})
	note := sprintf("%s: NVIDIA_VISIBLE_DEVICES=void (%s)", [container.name, policy.scopes.gpus])
}

gpu_containers contains request.container if some request in context.gpu_requests

sets_devices(env) if env[_].name == "NVIDIA_VISIBLE_DEVICES"

# Priority

edits contains {"patch": operations, "notes": [sprintf("priorityClassName=%s (%s)", [due.name, due.scope])]} if {
	context.named_class in {"", object.get(policy, ["tierClass", "name"], "")}
	due := context.due_class
	due.name != context.named_class
	live := data.cluster.classes[due.name]
	operations := [
		add("/spec/priorityClassName", due.name),
		add("/spec/priority", live.value),
		add("/spec/preemptionPolicy", live.preemptionPolicy),
	]
}

# DNS

edits contains {"patch": [operation], "notes": [sprintf("ndots=%s (%s)", [policy.ndots, policy.scopes.ndots])]} if {
	pod.spec.dnsPolicy != "None"
	not has_ndots
	operation := dns_option({"name": "ndots", "value": policy.ndots})
}

has_ndots if pod.spec.dnsConfig.options[_].name == "ndots"

dns_option(option) := append("/spec/dnsConfig/options", object.get(pod.spec.dnsConfig, "options", []), option) if {
	pod.spec.dnsConfig
} else := add("/spec/dnsConfig", {"options": [option]})

# Node pools

edits contains {"patch": array.concat([add("/spec/affinity", affinity)], tolerations), "notes": [note]} if {
	context.has_gpu
	note := sprintf("nodePools=%s (%s)", [concat(",", context.pools), policy.scopes.nodePools])
	affinity := object.union(object.get(pod.spec, "affinity", {}), {"nodeAffinity": object.union(required, preferred)})
	tolerations := [append("/spec/tolerations", pod.spec.tolerations, toleration) |
		some name in context.pools
		some toleration in data.policy.pools[name].tolerations
		not toleration in pod.spec.tolerations
	]
}

default own_terms := [{}]

own_terms := pod.spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms

required := {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term |
	some own in own_terms
	some name in context.pools
	expressions := array.concat(object.get(own, "matchExpressions", []), context.pool_expressions(name))
	term := object.union(own, {"matchExpressions": expressions})
]}}

default preferred := {}

preferred := {"preferredDuringSchedulingIgnoredDuringExecution": preferences} if {
	last := count(context.pools) - 1
	last > 0
	preferences := [{"weight": weight, "preference": {"matchExpressions": context.pool_expressions(name)}} |
		some rank, name in context.pools
		weight := max([1, floor((100 * (last - rank)) / last)])
	]
}

# Requests and limits. A null value removes the amount.

edits contains {"patch": [amount_operation(at, change.value)], "notes": [note]} if {
	some change in amounts
	container := context.containers[change.path]
	container.resources[change.section][change.resource] != change.value
	at := concat("/", [change.path, "resources", change.section, change.resource])
	note := sprintf("%s: %s.%s%s (%s)", [container.name, change.section, change.resource, outcome(change.value), change.scope])
}

amount_operation(at, null) := {"op": "remove", "path": at}

amount_operation(at, value) := add(at, value) if value != null

outcome(null) := " removed"

outcome(value) := concat("", ["=", value]) if value != null

amounts contains {"path": main, "section": "requests", "resource": "memory", "value": given.value, "scope": given.scope} if {
	given := policy.workloads[context.workload_type].defaults.memory
	is_defaulted(context.containers[main], "requests", "memory")
}

amounts contains {"path": path, "section": "limits", "resource": "memory", "value": request, "scope": policy.scopes.limit} if {
	some path, container in context.containers
	request := container.resources.requests.memory
	units.parse(request) > units.parse(container.resources.limits.memory)
	is_defaulted(container, "limits", "memory")
}

amounts contains {"path": path, "section": "limits", "resource": "cpu", "value": null, "scope": policy.scopes.stripCpuLimits} if {
	some path in stripped
}

main := paths[0] if {
	paths := [sprintf("/spec/containers/%d", [index]) |
		some index, container in pod.spec.containers
		not container.name in {"istio-proxy", "linkerd-proxy", "queue-proxy"}
	]
} else := "/spec/containers/0"

is_defaulted(container, section, resource) if {
	not is_written(container, section, resource)
	not is_written(container, "limits", resource)
	some item in context.namespace.limits
	defaults := item[{"requests": "defaultRequest", "limits": "default"}[section]]
	defaults[resource] == container.resources[section][resource]
}

is_written(container, section, resource) if {
	some manager in pod.metadata.managedFields
	some field in ["f:containers", "f:initContainers"]
	written := manager.fieldsV1["f:spec"][field][sprintf(`k:{"name":"%s"}`, [container.name])]["f:resources"]
	written[concat("", ["f:", section])][concat("", ["f:", resource])]
}

stripped contains path if {
	policy.stripCpuLimits
	some path, container in context.containers
	container.resources.limits.cpu
	not pod.metadata.annotations["migwarden.io/keep-cpu-limits"] == "true"
	not namespace_needs_limits
	not container.name in limit_readers
}

namespace_needs_limits if {
	some item in context.namespace.limits
	some section in ["default", "max", "maxLimitRequestRatio"]
	item[section].cpu
}

namespace_needs_limits if context.namespace.quotas[_].spec.hard["limits.cpu"]

limit_readers contains object.get(reference, "containerName", container.name) if {
	some container in context.containers
	reference := container.env[_].valueFrom.resourceFieldRef
	reference.resource == "limits.cpu"
}

limit_readers contains reference.containerName if {
	reference := pod.spec.volumes[_].downwardAPI.items[_].resourceFieldRef
	reference.resource == "limits.cpu"
}

warnings contains message if {
	count(stripped) > 0
	every container in context.containers {
		container.resources.limits.cpu == container.resources.requests.cpu
		container.resources.limits.memory == container.resources.requests.memory
	}
	some container in context.containers
	not endswith(container.resources.limits.cpu, "m")
	message := concat(" ", [
		"Without its CPU limits this pod is no longer Guaranteed, so its CPUs are not pinned.",
		`To keep them, annotate it with migwarden.io/keep-cpu-limits: "true".`,
	])
}
