"""DRA claims and their templates, which ask for devices outside any pod."""

import msgspec

from migwarden.admission import people, verdict
from migwarden.admission.facts import Facts
from migwarden.admission.predict import predict_claim
from migwarden.check.manifests import Manifest, value_at
from migwarden.check.verdicts import Verdict
from migwarden.gpus import claims
from migwarden.kube import dra, quantity, totals
from migwarden.kube.dra import ClaimSpec
from migwarden.kube.violation import Violation
from migwarden.policy.resolver import Resolver

KINDS = ("ResourceClaim", "ResourceClaimTemplate")


def spec_of(manifest: Manifest) -> ClaimSpec:
    """Raises FileError."""
    path = ("spec", "spec") if manifest.kind == "ResourceClaimTemplate" else ("spec",)
    try:
        return msgspec.convert(_without_nulls(value_at(manifest.as_sent(), *path)) or {}, ClaimSpec)
    except msgspec.ValidationError as error:
        raise manifest.error(path, str(error)) from None


def _without_nulls(node: object) -> object:
    if isinstance(node, dict):
        return {key: _without_nulls(value) for key, value in node.items() if value is not None}
    return list(map(_without_nulls, node)) if isinstance(node, list) else node


def judge(manifest: Manifest, resolver: Resolver, facts: Facts, result: Verdict) -> None:
    """Raises FileError."""
    spec, effective = spec_of(manifest), resolver.namespace(facts.namespace, facts.labels)
    facts.user = people.SOMEBODY
    denials = predict_claim(spec, resolver, facts, is_template=manifest.kind == "ResourceClaimTemplate")
    if effective and effective.observe:
        result.warnings += verdict.would_deny("this claim", denials)
    else:
        result.violations += denials
    quotas = facts.once_enforced(effective).quotas if effective else facts.quotas
    for name, count in () if denials else spec.by_class.items():
        if effective and effective.caps_gpus and not claims.Classes(facts.device_classes).knows(name):
            doubt = f'the DeviceClass "{name}" is not among the files, so it may have GPUs.'
            result.unknown.append(doubt)
            result.cluster_knows.append(doubt)
        key = name + dra.QUOTA_SUFFIX
        for quota in quotas:
            hard = quota.status.hard
            if key in hard and not quota.spec.has_scopes and count * quantity.ONE > totals.amount(hard, key):
                message = (
                    f"the claim needs {count} of {key}, and can never fit the {hard[key]} of the quota "
                    f'"{quota.metadata.name}". Pods that use it would never start.'
                )
                if quota in facts.quotas:
                    result.violations.append(Violation("kubernetes-quota", message))
                else:
                    result.warnings.append(f"migwarden would deny this claim: {message}")
