# What both webhooks know of a pod and its namespace.
package peer.context

pod := input.request.object

namespace := data.cluster.namespaces[input.request.namespace]

policy := project if {
	project := data.policy.projects[input.request.namespace]
} else := tier if {
	tier := data.policy.tiers[namespace.labels.tier]
} else := data.policy.untiered

# By JSON Pointer.
containers[path] := container if {
	some field in ["containers", "initContainers"]
	some index, container in pod.spec[field]
	path := sprintf("/spec/%s/%d", [field, index])
}

is_gpu(resource) if startswith(resource, "nvidia.com/mig-")

is_gpu(resource) if resource in {"nvidia.com/gpu", "nvidia.com/gpu.shared"}

gpu_requests contains {"container": container.name, "resource": resource} if {
	some container in containers
	some resource, amount in container.resources.limits
	is_gpu(resource)
	amount != "0"
}

gpu_resources contains request.resource if some request in gpu_requests

has_gpu if count(gpu_requests) > 0

requested(container, resource) := units.parse(object.get(container, ["resources", "requests", resource], "0"))

# The most that is needed at once: an init container runs beside the sidecars that started before it.
peak(resource) := max(array.concat(starting, [running])) if {
	inits := object.get(pod.spec, "initContainers", [])
	running := sum([requested(each, resource) | some each in pod.spec.containers]) + sidecars(inits, resource)
	starting := [(requested(each, resource) + sidecars(array.slice(inits, 0, index), resource)) |
		some index, each in inits
		not each.restartPolicy
	]
}

sidecars(inits, resource) := sum([requested(each, resource) | some each in inits; each.restartPolicy == "Always"])

workload_type := chosen if {
	chosen := pod.metadata.labels["migwarden.io/workload-type"]
	policy.workloads[chosen]
} else := types[0] if {
	types := [data.policy.typeByLabel[label] | some label, _ in pod.metadata.labels]
} else := types[0] if {
	has_gpu
	types := [data.policy.gpuTypeByOwner[owner.kind] | some owner in pod.metadata.ownerReferences]
} else := "other"

default named_class := ""

named_class := pod.spec.priorityClassName if not data.cluster.classes[pod.spec.priorityClassName].globalDefault

due_class := policy.gpuClass if {
	has_gpu
	policy.gpuClass.value > object.get(policy, ["tierClass", "value"], 0)
} else := policy.tierClass

picked_pools := [trim_space(name) | some name in split(pod.metadata.annotations["migwarden.io/node-pools"], ",")]

pools := picked if {
	picked := [name | some name in picked_pools; name in policy.nodePools]
	count(picked) > 0
} else := policy.nodePools

pool_expressions(name) := [{"key": key, "operator": "In", "values": [value]} |
	some key, value in data.policy.pools[name].selector
]

review(response) := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": object.union(response, {"uid": input.request.uid}),
}
