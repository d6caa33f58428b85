"""What Kubernetes itself would refuse of a pod's resources. The service only warns of these."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from migwarden.kube import dra, quantity, totals
from migwarden.kube.dra import ClaimSpec, DeviceClass
from migwarden.kube.pod import Pod
from migwarden.kube.quotas import LimitRange, Limits, Quota, full_key, resource_of
from migwarden.kube.violation import Violation


def as_invalid(pod: Pod) -> Iterator[Violation]:
    for message in (*_invalid_containers(pod), *_invalid_pod_level(pod)):
        yield Violation("kubernetes-invalid", message)


def by_limit_ranges(pod: Pod, limit_ranges: Iterable[LimitRange]) -> Iterator[Violation]:
    for limit_range in limit_ranges:
        for item in limit_range.spec.limits or ():
            for bound, message in _outside(pod, item):
                whole = f'{message} of the LimitRange "{limit_range.metadata.name}".'
                yield Violation("kubernetes-limit-range", whole, subjects=(bound,))


def _spelled(resource: str, amount: int) -> str:
    """192G rather than 187500000Ki."""
    return min(quantity.spell_resource(resource, amount), quantity.spell(amount), key=len)


def _invalid_containers(pod: Pod) -> Iterator[str]:
    for container in pod.all_containers:
        for resource, request in container.requests.items():
            limit = container.limits.get(resource)
            start = f'container "{container.name}" requests {request} of {resource}'
            if "/" not in resource and resource not in totals.COMPUTE and not resource.startswith("hugepages-"):
                yield f"{start}, which is no resource; a device has a domain, as in nvidia.com/gpu."
            elif resource.startswith(dra.RESOURCE_PREFIX) and limit is None:
                continue
            elif resource not in totals.COMPUTE and (limit is None or quantity.parse(limit) != quantity.parse(request)):
                yield f"{start}, and needs a limit of the same amount."
            elif "/" in resource and quantity.parse(request) % quantity.ONE:
                yield f"{start}, which is counted in whole numbers."
            elif limit is not None and quantity.parse(request) > quantity.parse(limit):
                yield f"{start}, above its limit of {limit}."
            elif quantity.parse(request) < 0:
                yield f"{start}, which is negative."


def _invalid_pod_level(pod: Pod) -> Iterator[str]:
    if (own := pod.spec.resources) is None:
        return
    for resource in own.requests | own.limits:
        if resource not in totals.POD_LEVEL and not resource.startswith("hugepages-"):
            yield f"{resource} cannot be set for the whole pod; set it in a container."
    for resource, request in own.requests.items():
        if totals.container_requests(pod, resource) > quantity.parse(request):
            yield f"the containers request more {resource} than the pod's own request of {request}."
    for resource, limit in own.limits.items():
        if totals.amount(own.requests, resource) > quantity.parse(limit):
            yield f"the pod requests {own.requests[resource]} of {resource}, above its limit of {limit}."
        for container in pod.spec.containers:
            if totals.amount(container.limits, resource) > quantity.parse(limit):
                yield f'container "{container.name}" has a {resource} limit above the pod\'s own limit of {limit}.'


def _outside(pod: Pod, item: Limits) -> Iterator[tuple[str, str]]:
    """Each broken bound, such as max.cpu, with a message."""
    for resource in item.min | item.max | item.max_limit_request_ratio:
        if item.type == "Container":
            for container in pod.all_containers:
                request, limit = (
                    quantity.parse(a[resource]) if resource in a else None
                    for a in (container.requests, container.limits)
                )
                yield from _breaks(f'container "{container.name}"', resource, request, limit, item)
        elif item.type == "Pod":
            request, limit = totals.request(pod, resource) or None, totals.written_limit(pod, resource) or None
            yield from _breaks("the pod", resource, request, limit, item)


def _breaks(who: str, resource: str, request: int | None, limit: int | None, item: Limits) -> Iterator[tuple[str, str]]:
    def has(what: str, amount: int | None) -> str:
        return f"{who} has " + (
            f"no {resource} {what}" if amount is None else f"a {resource} {what} of {_spelled(resource, amount)}"
        )

    if resource in item.min and (request is None or request < quantity.parse(item.min[resource])):
        yield f"min.{resource}", f"{has('request', request)}, against the min {item.min[resource]}"
    elif resource in item.min and limit is not None and limit < quantity.parse(item.min[resource]):
        yield f"min.{resource}", f"{has('limit', limit)}, against the min {item.min[resource]}"
    if resource in item.max and (limit is None or limit > quantity.parse(item.max[resource])):
        yield f"max.{resource}", f"{has('limit', limit)}, against the max {item.max[resource]}"
    elif resource in item.max and request is not None and request > quantity.parse(item.max[resource]):
        yield f"max.{resource}", f"{has('request', request)}, against the max {item.max[resource]}"
    ratio = item.max_limit_request_ratio.get(resource)
    if ratio and (not request or not limit or limit * quantity.ONE > request * quantity.parse(ratio)):
        yield f"ratio.{resource}", f"{has('limit', limit)}, against the limit-to-request ratio {ratio}"


def charge(pod: Pod, key: str) -> int | None:
    """What a quota counts of this pod under a key. None if the key is not about pods."""
    resource = key.removeprefix("limits.").removeprefix("requests.")
    if key in ("pods", "count/pods"):
        return quantity.ONE
    if key.startswith("limits."):
        return totals.written_limit(pod, resource) if resource in totals.COMPUTE else None
    if resource in totals.COMPUTE or resource.startswith("hugepages-") or (key != resource and "/" in resource):
        return totals.request(pod, resource)
    return None


class QuotaRefusal(Violation):
    def __init__(self, message: str, quota: str, resource: str) -> None:
        super().__init__("kubernetes-quota", message, subjects=(resource,))
        self.quota, self.resource = quota, resource


def by_quotas(pod: Pod, quotas: Iterable[Quota]) -> Iterator[QuotaRefusal]:
    """What would refuse the pod even in an empty namespace."""
    for quota in quotas:
        name = quota.metadata.name
        for key, hard in quota.status.hard.items() if quota.covers(pod) else ():
            resource = resource_of(key)
            for container in _without(pod, key):
                message = f'container "{container}" must set {full_key(key)}, which the quota "{name}" counts.'
                yield QuotaRefusal(message, name, resource)
            if (needed := charge(pod, key) or 0) > quantity.parse(hard):
                message = f"the pod needs {_spelled(resource, needed)} of {key}, and can never fit the {hard}"
                yield QuotaRefusal(f'{message} of the quota "{name}".', name, resource)


def by_quotas_now(pod: Pod, quotas: Iterable[Quota]) -> Violation | None:
    """What the API server is about to answer, in its own words, which controllers and workflow engines act on."""
    for quota in (quota for quota in quotas if quota.covers(pod)):
        if unset := {key: missing for key in sorted(quota.status.hard) if (missing := _without(pod, key))}:
            listed = "; ".join(f"{key} for: {','.join(sorted(containers))}" for key, containers in unset.items())
            return Violation("kubernetes-quota", f"failed quota: {quota.metadata.name}: must specify {listed}")
        if refusal := _without_room(quota, {key: charge(pod, key) or 0 for key in quota.status.hard}):
            return refusal
    return None


def of_claim_now(spec: ClaimSpec, classes: Mapping[str, DeviceClass], quotas: Iterable[Quota]) -> Violation | None:
    """The same for a claim that is not the scheduler's. It is charged under its classes' extended resources too."""
    charges = Counter({"count/resourceclaims.resource.k8s.io": quantity.ONE})
    for name, count in spec.by_class.items():
        charges[name + dra.QUOTA_SUFFIX] += count * quantity.ONE
        if name in classes and (resource := classes[name].spec.extended_resource_name):
            charges[f"requests.{resource}"] += count * quantity.ONE
    found = (_without_room(quota, charges) for quota in quotas if not quota.spec.has_scopes)
    return next(filter(None, found), None)


def _without_room(quota: Quota, charges: Mapping[str, int]) -> Violation | None:
    name, hard, used = quota.metadata.name, quota.status.hard, quota.status.used
    keys = [key for key in sorted(hard) if charges.get(key)]
    if unknown := [key for key in keys if key not in used]:
        return Violation("kubernetes-quota", f"status unknown for quota: {name}, resources: {','.join(unknown)}")
    if over := [key for key in keys if charges[key] + quantity.parse(used[key]) > quantity.parse(hard[key])]:
        requested = {key: _spelled(resource_of(key), charges[key]) for key in over}
        figures = (
            f"{word}: {','.join(f'{key}={amounts[key]}' for key in over)}"
            for word, amounts in (("requested", requested), ("used", used), ("limited", hard))
        )
        return Violation("kubernetes-quota", f"exceeded quota: {name}, {', '.join(figures)}")
    return None


def _without(pod: Pod, key: str) -> list[str]:
    """The containers that do not state what a quota's key counts, and have to."""
    own, resource = pod.spec.resources, resource_of(key)
    if resource not in totals.POD_LEVEL or (own and (own.requests or own.limits)):
        return []
    section = "limits" if key.startswith("limits.") else "requests"
    return [container.name for container in pod.all_containers if resource not in getattr(container, section)]
