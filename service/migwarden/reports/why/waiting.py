"""Why a pod has no node, or lost it."""

from migwarden import names
from migwarden.cluster.questions import Answer, Wait
from migwarden.gpus import amounts
from migwarden.gpus.kinds import Kind
from migwarden.kube.statuses import DescribedPod
from migwarden.policy.effective import Effective
from migwarden.reports.why.reasons import Reason

PREEMPTED = Reason(
    "preempted",
    "A pod of a higher priority needed its node.",
    "Run it as a Job, which starts it again, and save checkpoints.",
    is_past=True,
)


def whom_to_ask(effective: Effective | None) -> str:
    return f"ask {(effective and effective.contact) or 'the administrators of the cluster'}"


def evicted(answer: Answer | None) -> Reason:
    rooms = [own for own in answer.offers if own.room] if answer else []
    left = amounts.in_words({Kind(own.resource): own.room or 0 for own in rooms}).replace(", ", " or ")
    now = f" That has room for {left} now." if left else " That has no room now." if answer else ""
    way_out = (
        f"To keep a GPU, remove priorityClassName: {names.BORROWED_CLASS} and use the grant.{now} "
        "To go on borrowing, run it as a Job and save checkpoints."
    )
    return Reason("evicted-borrower", "It had borrowed a GPU, which a pod with a grant needed.", way_out, is_past=True)


def for_a_node(pod: DescribedPod, answer: Answer | None, effective: Effective | None) -> Reason:
    if gates := [gate.get("name", "") for gate in pod.spec.scheduling_gates]:
        return Reason(
            "held",
            f"It has the scheduling gates {', '.join(gates)}.",
            "Whoever set them removes them, as a queue does in its turn.",
        )
    if pod.status.nominated_node_name:
        return Reason("starting", "Other pods are leaving a node for it.", "Wait until their grace period is over.")
    wait = answer.waits.get(pod.metadata.uid) if answer else None
    if answer and wait and not wait.nodes_offering:
        return _not_offered(wait, answer, effective)
    if (refusal := pod.status.condition("PodScheduled", "False")) is None:
        return Reason(
            "starting", f"The scheduler ({pod.spec.scheduler_name}) has not looked at it yet.", "Ask again in a moment."
        )
    if answer and wait and wait.nodes_open and not wait.nodes_free:
        return _taken(pod, wait, answer)
    if wait and not wait.nodes_open:
        message = f"Every node that has {_needs(wait)} is cordoned."
        return Reason("unschedulable", message, f"Wait, or {whom_to_ask(effective)} when they are back.")
    free = f"{_needs(wait)} is free, so something else is in the way. " if wait else ""
    way_out = "Ask for less of what is short, or loosen its nodeSelector, affinity or volumes."
    return Reason("unschedulable", f"{free}The scheduler says: {refusal.message}", way_out)


def _needs(wait: Wait) -> str:
    return amounts.in_words({Kind(resource): count for resource, count in wait.needs.items()})


def _or_instead(wait: Wait, answer: Answer, *, borrows: bool = False) -> str:
    """What its caps allow and its pools have free. The room that the pod itself takes up is not counted in."""
    free = (offer for offer in answer.offers if offer.supply.free and offer.resource not in wait.needs)
    others = [offer.resource for offer in free if (offer.room_to_borrow if borrows else offer.room) != 0]
    return f" Or ask for {' or '.join(others)}, for which there is room now." if others else ""


def _not_offered(wait: Wait, answer: Answer, effective: Effective | None) -> Reason:
    pools = {offer.resource: offer.supply.present for offer in answer.offers}
    message = f"It needs {_needs(wait)} on one node, and no node that it may run on has that, even when empty."
    if all(supply.present for supply in wait.supply.values()):
        way_out = "Ask for fewer in each pod."
    elif all(pools.get(resource) for resource in wait.needs):
        way_out = (
            "Other nodes have it. Loosen the pod's nodeSelector or affinity, or give it their taints' tolerations."
        )
    else:
        way_out = f"Waiting will not help: {whom_to_ask(effective)} for cards that are cut this way."
    return Reason("gpus-not-offered", message, way_out + _or_instead(wait, answer))


def _taken(pod: DescribedPod, wait: Wait, answer: Answer) -> Reason:
    figures = (
        f"{own.present} x {Kind(resource).short_name}, of which {own.free} {'is' if own.free == 1 else 'are'} free"
        for resource, own in wait.supply.items()
    )
    message = f"It needs {_needs(wait)} on one node. The nodes that it may run on have {' and '.join(figures)}."
    borrows = pod.spec.priority_class_name == names.BORROWED_CLASS
    way_out = "Wait: it starts when another pod ends."
    if borrows:
        way_out += " A borrower gets only what nobody else uses."
    elif any(own.borrowed for own in wait.supply.values()):
        way_out += " Borrowers are evicted for it where that makes enough room."
    return Reason("gpus-taken", message, way_out + _or_instead(wait, answer, borrows=borrows))
