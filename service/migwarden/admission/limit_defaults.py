"""LimitRange defaults that are there from a namespace's first pod, and never make a pod invalid.

Reads every container's requests and limits, and the pod's own. What an author wrote never changes.
"""

from migwarden.admission import totals
from migwarden.admission.authorship import Authorship
from migwarden.admission.edit import Edit, Section
from migwarden.admission.pod import Container
from migwarden.admission.review import Review
from migwarden.policy import quantity
from migwarden.render import pair

_SECTIONS: dict[str, Section] = {"default": "limits", "defaultRequest": "requests"}
_RESOURCES = ("cpu", "memory", "ephemeral-storage")
# Shares of a pod-level budget are rounded down to these, in thousandths.
_GRAIN = {"cpu": 1, "memory": 1024 * quantity.ONE}


def fill(review: Review, edit: Edit) -> None:
    """A pod can arrive before its namespace's LimitRange is made, or before the API server has noticed it."""
    limits = pair.limits(review.effective, review.facts.labels)
    for name, section in _SECTIONS.items():
        for resource, amount in limits.get(name, {}).items():
            for path, container in edit.containers:
                if resource not in getattr(container, section):
                    edit.set_amount(path, container, section, resource, amount, _scope(review, name, resource))


def fit(review: Review, edit: Edit, authorship: Authorship) -> None:
    own = review.pod.spec.resources
    for resource in totals.POD_LEVEL if own else ():
        _fit_requests_to_pod(review, edit, authorship, resource)
    for path, container in edit.containers:
        requests, limits = container.requests, container.limits
        for resource in _RESOURCES:
            if resource in limits and (own or totals.amount(requests, resource) > quantity.parse(limits[resource])):
                _fit_limit(review, edit, authorship, path, container, resource)


def _scope(review: Review, section: str, resource: str) -> str:
    for each in (section, "default", "min"):
        if ("limitRange", each, resource) in review.effective.settings:
            return review.effective.scope_of("limitRange", each, resource)
    return "LimitRange"


def _fit_limit(
    review: Review, edit: Edit, authorship: Authorship, path: str, container: Container, resource: str
) -> None:
    request, limit = totals.amount(container.requests, resource), totals.amount(container.limits, resource)
    own = review.pod.spec.resources
    ceiling = own.limits.get(resource) if own else None
    if request <= limit and (ceiling is None or limit <= quantity.parse(ceiling)):
        return
    if not authorship.is_open(path, container, "limits", resource):
        return
    scope = _scope(review, "default", resource)
    # Past a LimitRange's max the pod is refused either way, and then Kubernetes names the max as the cause.
    amount = ceiling if request <= limit else container.requests[resource]
    edit.set_amount(path, container, "limits", resource, amount, scope)


def _fit_requests_to_pod(review: Review, edit: Edit, authorship: Authorship, resource: str) -> None:
    """Share what the pod's own request leaves among the containers whose request is only a default."""
    pod = review.pod
    assert pod.spec.resources is not None
    budget = pod.spec.resources.requests.get(resource, pod.spec.resources.limits.get(resource))
    if budget is None or totals.container_requests(pod, resource) <= quantity.parse(budget):
        return
    defaulted = {
        id(container): (path, container)
        for path, container in edit.containers
        if resource in container.requests and authorship.is_open(path, container, "requests", resource)
    }
    given = totals.peak(pod, lambda each: 0 if id(each) in defaulted else totals.amount(each.requests, resource))
    at_once = totals.peak(pod, lambda each: id(each) in defaulted)
    if at_once and given <= quantity.parse(budget):
        share = (quantity.parse(budget) - given) // at_once // _GRAIN[resource] * _GRAIN[resource]
        for path, container in defaulted.values():
            if totals.amount(container.requests, resource) > share:
                amount = quantity.spell_resource(resource, share)
                edit.set_amount(
                    path, container, "requests", resource, amount, _scope(review, "defaultRequest", resource)
                )
