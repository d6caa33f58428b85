"""A plan for the cards, as the console's page has it."""

from asyncio import to_thread
from datetime import UTC, datetime

from migwarden.cluster import snapshot
from migwarden.console.drafts import Basis, Drafted
from migwarden.console.live import Cluster
from migwarden.console.schemas import Body
from migwarden.plan import planner, presented
from migwarden.plan.presented import DrawnNodes, PlanReport
from migwarden.reports import card_plan

# Somebody is waiting for the page.
_SECONDS = 10


class CardPlan(Body):
    basis: Basis
    offline: bool
    """Whether it is for the `cards` of the policy's pools, and not for the cluster's nodes."""
    plan: PlanReport
    """As `migwarden plan -o json` gives it."""
    drawing: list[DrawnNodes]
    """The same nodes with like ones together, and each card's profiles in the order of its memory slots."""


async def planned(policy: Drafted, cluster: Cluster, *, live: bool, for_pods: bool, drain: bool) -> CardPlan:
    resolver = policy.resolver
    is_offline = resolver.has_cards and not (live or for_pods or drain)
    if is_offline:
        plan = await to_thread(planner.offline, resolver, datetime.now(UTC), _SECONDS)
    else:
        seen = await cluster.ask(snapshot.take)
        plan = await to_thread(card_plan.of_cluster, seen, resolver, for_pods, drain=drain, seconds=_SECONDS)
    return CardPlan(basis=policy.basis, offline=is_offline, plan=presented.report(plan), drawing=presented.drawn(plan))
