"""The DRA devices that a pod asks for: by a claim, by a template, or by a class's name among its resources."""

from collections.abc import Iterator

import msgspec

from migwarden.admission.facts import Facts
from migwarden.gpus import claims
from migwarden.gpus.holders import Holder
from migwarden.kube import dra, quantity, totals
from migwarden.kube.dra import ClaimSpec
from migwarden.kube.pod import Pod


class Asked(msgspec.Struct, gc=False):
    # For a message, such as: the ResourceClaim "mine".
    source: str
    # None if there is no such claim or template.
    spec: ClaimSpec | None
    demand: claims.Demand
    # For a claim that exists already, and counts by itself.
    named: Holder | None = None


def has_any(pod: Pod) -> bool:
    return bool(pod.spec.resource_claims or _by_class(pod))


def of(pod: Pod, facts: Facts, classes: claims.Classes) -> Iterator[Asked]:
    def asked(source: str, spec: ClaimSpec | None, named: Holder | None = None) -> Asked:
        return Asked(source, spec, claims.demand(spec, classes) if spec else claims.Demand(), named)

    for name in dict.fromkeys(own.resource_claim_name for own in pod.spec.resource_claims if own.resource_claim_name):
        claim = facts.claims.get(name)
        yield asked(f'the ResourceClaim "{name}"', claim.spec if claim else None, claim.holder if claim else None)
    for name in filter(None, (own.resource_claim_template_name for own in pod.spec.resource_claims)):
        template = facts.claim_templates.get(name)
        yield asked(f'the ResourceClaimTemplate "{name}"', template.spec.spec if template else None)
    for resource in dict.fromkeys(_by_class(pod)):
        if (count := -(-totals.container_requests(pod, resource) // quantity.ONE)) > 0:
            yield asked(
                f"the resource {resource}", ClaimSpec.of_class(resource.removeprefix(dra.RESOURCE_PREFIX), count)
            )


def _by_class(pod: Pod) -> list[str]:
    return [name for own in pod.all_containers for name in own.requests if name.startswith(dra.RESOURCE_PREFIX)]
