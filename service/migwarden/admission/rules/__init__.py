"""The rules, one in each file, in the order in which they change a pod and then judge it."""

from migwarden.admission.rules import (
    borrower_grace,
    claim_records,
    cpu_limits,
    device_claims,
    device_guard,
    gpu_grants,
    limit_defaults,
    limit_fitting,
    mig_quotas,
    ndots,
    node_pools,
    person,
    priority,
    time_limits,
    workload_defaults,
    workload_rules,
)

RULES = (
    limit_defaults.RULE,
    # This may give the pod a GPU, which all the rest must see.
    workload_defaults.RULE,
    limit_fitting.RULE,
    person.RULE,
    gpu_grants.RULE,
    mig_quotas.RULE,
    device_claims.RULE,
    claim_records.RULE,
    device_guard.RULE,
    priority.RULE,
    borrower_grace.RULE,
    ndots.RULE,
    node_pools.RULE,
    workload_rules.RULE,
    time_limits.RULE,
    # Last, because it asks which quotas cover the final pod.
    cpu_limits.RULE,
)

LOCKABLE = tuple(rule for rule in RULES if rule.lockable)
API_SERVER_CHANGES = tuple(changes for rule in RULES for changes in rule.api_server_changes)
