"""A policy's PriorityClasses, as they would stand in a cluster."""

from migwarden.admission.facts import LiveClass, Named
from migwarden.policy.effective import Resolver


def policy_classes(resolver: Resolver) -> dict[str, LiveClass]:
    return {name: LiveClass(Named(name), each.value, each.preemption_policy) for name, each in resolver.classes.items()}
