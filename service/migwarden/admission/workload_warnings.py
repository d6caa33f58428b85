"""What `kubectl apply` is told of a workload whose pods would be refused, would not all fit, or could not roll out."""

from dataclasses import replace
from typing import Any

from migwarden.admission import people, pod_counts, resource_names, verdict
from migwarden.admission.facts import Facts
from migwarden.admission.predict import predict, predict_claim, predict_template
from migwarden.admission.rules import device_claims, mig_quotas
from migwarden.admission.tally import Tally
from migwarden.kube.dra import ClaimTemplate
from migwarden.kube.pod import Pod
from migwarden.kube.workloads import kinds
from migwarden.kube.workloads.fields import Field, Reading
from migwarden.kube.workloads.templates import GENERATED, Template
from migwarden.policy.resolver import Resolver

# Each costs a prediction, and an object can hold thousands.
_MOST_TEMPLATES = 50
# A quota or a claim that is on its way is there by the time the controller tries again.
_PASSING = (mig_quotas.NOT_READY, device_claims.NOT_FOUND)


def workload_warnings(
    workload: dict[str, Any],
    group: str,
    kind: str,
    resolver: Resolver,
    facts: Facts,
    kubernetes: int,
    old: dict[str, Any] | None = None,
) -> list[str]:
    """`kubernetes` is the cluster's minor version, and `old` the workload before an update.

    Raises ValueError for a workload that is malformed.
    """
    root = Field(workload, (), Reading())
    templates = [each for each in kinds.read(root, (group, kind)) if each.namespace in ("", facts.namespace)]
    if not templates and kinds.BUILT_IN.get(kind) == group:
        raise ValueError("it has no pod template where its kind needs one")
    facts = replace(facts, user=people.CONTROLLER if kinds.BUILT_IN.get(kind) == group else people.OPERATOR)
    # What the namespace uses now may be this very workload's pods, which the new ones replace.
    empty = replace(facts, quotas=[quota.unused() for quota in facts.quotas], tally=Tally())
    name = root["metadata"]["name"].text or GENERATED
    warnings: list[str] = []
    admitted: dict[Template, Pod] = {}
    is_refused = False
    for template in templates[:_MOST_TEMPLATES]:
        prediction = predict_template(template, _pod(template, name), resolver, empty, kubernetes)
        lasting = [violation for violation in prediction.violations if violation.code not in _PASSING]
        which = "its pods" if lasting else "some of its pods"
        warnings += [f"{which} will be refused: {violation}" for violation in lasting or prediction.on_some_nodes]
        warnings += verdict.would_deny("its pods", prediction.observed)
        warnings += map(str, resource_names.slips(prediction.typed, resolver))
        admitted[template] = prediction.typed
        is_refused = is_refused or bool(lasting or prediction.observed)
    if not is_refused:
        is_update = old is not None and (group, kind) == ("apps", "Deployment")
        stalled = is_update and _stalls_now(admitted, Field(old, (), Reading()), resolver, facts, kubernetes)
        warnings += [stalled] if stalled else (str(said) for _, said in pod_counts.added_up(admitted, resolver, empty))
    return list(dict.fromkeys(warnings))


def template_warnings(template: ClaimTemplate, resolver: Resolver, facts: Facts) -> list[str]:
    violations = predict_claim(template.spec.spec, resolver, facts, is_template=True)
    effective = resolver.namespace(facts.namespace, facts.labels)
    if effective and effective.observe:
        return verdict.would_deny("its claims", violations)
    return [f"pods that use this template will be refused: {violation}" for violation in violations]


def _stalls_now(pods: dict[Template, Pod], old: Field, resolver: Resolver, facts: Facts, kubernetes: int) -> str | None:
    """Other workloads, or old pods that are larger than the new ones, can fill the quota too."""
    ((template, pod),) = pods.items()
    old_pods = old["status"]["replicas"].count(0)
    for before in kinds.read(old, ("apps", "Deployment")):
        if old_pods and (before.spec, before.metadata) != (template.spec, template.metadata):
            old_pod = predict(_pod(before, GENERATED), resolver, facts, kubernetes).typed
            return pod_counts.stalls_now(template, pod, old_pod, old_pods, resolver, facts)
    return None


def _pod(template: Template, name: str) -> dict[str, Any]:
    try:
        return template.pod(name, _as_typed(template.metadata or {}), {"containers": []} | _as_typed(template.spec))
    except (TypeError, AttributeError, RecursionError):
        raise ValueError("its pod template is malformed") from None


def _as_typed(node: Any, key: str = "") -> Any:
    """A custom resource can keep a null, and a quantity that was written as a number."""
    if isinstance(node, list):
        return [_as_typed(item) for item in node]
    if not isinstance(node, dict):
        return node
    is_amounts = key in ("requests", "limits", "overhead")
    return {name: str(item) if is_amounts else _as_typed(item, name) for name, item in node.items() if item is not None}
