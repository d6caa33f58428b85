"""The PriorityClasses and the DeviceClasses."""

from migwarden import names
from migwarden.gpus import device_classes as dra_classes
from migwarden.gpus import kinds
from migwarden.policy.resolver import Resolver
from migwarden.render.objects import Object, Stage, make, staged


def priority_classes(resolver: Resolver) -> dict[str, Object]:
    """By name. The service's own class is among them."""
    descriptions = {names.SERVICE: "The migwarden admission service"}
    if resolver.has_borrowing:
        descriptions[names.BORROWED_CLASS] = "Pods that borrow a GPU, and are evicted when its owner needs it"
    for name, tier in resolver.policy.tiers.items():
        descriptions[names.tier_class(name)] = tier.description or f"Pods of tier {name}"
    descriptions |= dict.fromkeys((derived.name for derived in resolver.derived_classes), "Pods that must not preempt")
    rendered = {}
    for name, declared in resolver.classes.items():
        body: Object = {"value": declared.value, "preemptionPolicy": declared.preemption_policy}
        body["description"] = descriptions.get(name, "Pods that use a GPU")
        stage = Stage.FOUNDATION if name == names.SERVICE else Stage.PROJECTS
        rendered[name] = staged(make("scheduling.k8s.io/v1", "PriorityClass", name, **body), stage)
    return rendered


def device_classes(resolver: Resolver) -> dict[str, Object]:
    """By name, one for each granted profile. Before Kubernetes 1.36, the API server drops `extendedResourceName`."""
    rendered = {}
    for kind in resolver.dra_profiles:
        name, profile = dra_classes.class_for(kind) or "", dra_classes.profile_of(kind) or ""
        # A whole GPU has no profile, and reading an attribute that is absent would fail the whole allocation.
        is_mig = f"device.driver == '{kinds.DRA_DRIVER}' && device.attributes['{kinds.DRA_DRIVER}'].type == 'mig'"
        selectors = [{"cel": {"expression": f"{is_mig} && {dra_classes.pin(profile)}"}}]
        spec = {"selectors": selectors, "extendedResourceName": kind.resource}
        rendered[name] = staged(make(f"{names.DRA_GROUP}/v1", "DeviceClass", name, spec=spec), Stage.PROJECTS)
    return rendered
