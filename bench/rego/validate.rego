# The denials that bench/policy.yaml asks for, under the service's codes.
package peer.validate

import data.peer.context
import data.peer.context.pod
import data.peer.context.policy

review := context.review({"allowed": false, "status": {"code": 403, "reason": "Forbidden", "message": message}}) if {
	count(violations) > 0
	message := concat("\n", [sprintf("%s Ask %s.", [violation, policy.contact]) | some violation in violations])
} else := context.review({"allowed": true})

# GPU grants and quotas

violations contains message if {
	policy.gpus
	some resource in context.gpu_resources
	object.get(policy.gpus, resource, 0) == 0
	message := sprintf("%s-not-granted: %s is not granted. It may use: %v.", [family(resource), resource, policy.gpus])
}

violations contains sprintf("quota-not-ready: the quota for %s is not in force yet.", [resource]) if {
	some resource in context.gpu_resources
	policy.gpus[resource] > 0
	not is_counted(resource)
}

violations contains sprintf("mig-no-quota: no ResourceQuota counts %s.", [resource]) if {
	not policy.gpus
	some resource in context.gpu_resources
	family(resource) == "mig"
	not is_counted(resource)
}

family(resource) := "mig" if {
	startswith(resource, "nvidia.com/mig-")
} else := "gpu"

violations contains sprintf("gpu-over-grant: %d x %s are granted, and %d used.", [grant, resource, used]) if {
	some resource in context.gpu_resources
	grant := policy.gpus[resource]
	used := max([units.parse(amount) | some amount in usage[resource]])
	used + gpus[resource] > grant
}

is_counted(resource) if usage[resource]

# What each quota that counts this pod has counted so far.
usage[resource] contains quota.status.used[key] if {
	some resource in context.gpu_resources
	key := concat("", ["requests.", resource])
	some quota in context.namespace.quotas
	quota.status.hard[key]
	every scope in object.get(quota.spec, "scopes", []) {
		is_in_scope(scope)
	}
}

gpus[resource] := context.peak(resource) if some resource in context.gpu_resources

is_in_scope("Terminating") if pod.spec.activeDeadlineSeconds

is_in_scope("NotTerminating") if not pod.spec.activeDeadlineSeconds

# Devices

violations contains sprintf("visible-devices: container %q sets NVIDIA_VISIBLE_DEVICES.", [container.name]) if {
	policy.deviceGuard
	some container in context.containers
	not container.securityContext.privileged
	some variable in container.env
	variable.name == "NVIDIA_VISIBLE_DEVICES"
	opens_devices(variable)
}

opens_devices(variable) if variable.valueFrom

opens_devices(variable) if not object.get(variable, "value", "") in {"void", "none", ""}

# Priority

names_other_class if {
	not context.named_class in {"", policy.tierClass.name, context.due_class.name}
	not context.named_class in policy.allowPriorityClasses
}

violations contains sprintf("priority-above-tier: %q is above %d.", [context.named_class, context.due_class.value]) if {
	names_other_class
	pod.spec.priority > context.due_class.value
}

violations contains sprintf("priority-preempts: %q evicts other pods.", [context.named_class]) if {
	not policy.tierClass.preempts
	names_other_class
	pod.spec.priority <= context.due_class.value
	pod.spec.preemptionPolicy != "Never"
}

# Node pools

has_pools if {
	context.has_gpu
	policy.nodePools
}

violations contains sprintf("node-pool-not-allowed: the annotation names %s.", [name]) if {
	has_pools
	some name in context.picked_pools
	not name in policy.nodePools
}

violations contains sprintf("node-pool-not-allowed: %q is in none of %v.", [pod.spec.nodeName, context.pools]) if {
	has_pools
	pod.spec.nodeName
	not node_is_in_pool
}

node_is_in_pool if {
	some name in context.pools
	object.subset(data.cluster.nodes[pod.spec.nodeName], data.policy.pools[name].selector)
}

violations contains sprintf("node-pool-not-allowed: the nodeSelector rules out %v.", [context.pools]) if {
	has_pools
	not reaches_pool
}

reaches_pool if {
	some name in context.pools
	every key, value in data.policy.pools[name].selector {
		object.get(pod.spec, ["nodeSelector", key], value) == value
	}
}

violations contains "node-pool-missing: the pod was not given its pools' affinity." if {
	has_pools
	not is_confined
}

is_confined if {
	every term in pod.spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms {
		some name in context.pools
		every expression in context.pool_expressions(name) {
			expression in term.matchExpressions
		}
	}
}

# Workload rules

violations contains sprintf("workload-max: %s is %v, and must be at most %v.", [rule.key, amount, rule.max]) if {
	some rule in policy.workloads[context.workload_type].rules
	rule.max
	amount := totals[rule.key]
	amount > rule.max
}

violations contains sprintf("workload-min: %s is %v, and must be at least %v.", [rule.key, amount, rule.min]) if {
	some rule in policy.workloads[context.workload_type].rules
	rule.min
	amount := totals[rule.key]
	amount < rule.min
}

totals.gpus := sum([devices | some devices in gpus])

totals.memory := context.peak("memory")
