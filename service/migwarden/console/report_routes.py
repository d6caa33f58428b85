"""What the policy means, here and on the cluster. Nothing here changes either."""

import asyncio
from asyncio import to_thread
from typing import Annotated

from fastapi import APIRouter, Query

from migwarden.cluster.api import Api
from migwarden.console import card_plans, changes, schemas, trials, views
from migwarden.console.drafts import Drafted, IfMatch, drafted
from migwarden.console.live import Cluster, Reading
from migwarden.console.policy_file import PolicyFile
from migwarden.errors import UserError
from migwarden.policy.values import NamespaceName
from migwarden.reports import denials
from migwarden.reports.denials import Denial
from migwarden.reports.explain import Explanation

Live = Annotated[bool, Query(description="With `false`, answer from the file alone.")]


def router(file: PolicyFile, cluster: Cluster) -> APIRouter:
    routes = APIRouter(tags=["Reports"])

    @routes.get("/overview")
    async def get_overview(live: Live = True) -> schemas.Overview:
        """GPUs granted, used and present, loans, tiers, every governed namespace, denials, and what `audit` finds."""
        return await preview_overview(schemas.Edits(), live)

    @routes.post("/overview")
    async def preview_overview(draft: schemas.Edits, live: Live = True, if_match: IfMatch = None) -> schemas.Overview:
        """The overview after unsaved edits."""
        policy = await to_thread(drafted, file, draft.edits, if_match)
        reading = await cluster.read(policy.saved.resolver, live=live)
        return await to_thread(views.overview, policy, reading, await _denials(cluster, policy, reading))

    @routes.get("/namespaces/{name}")
    async def get_namespace(name: NamespaceName, live: Live = True) -> schemas.NamespaceReport:
        """A project's or any other namespace's effective policy, usage, findings and recent denials."""
        return await preview_namespace(name, schemas.Edits(), live)

    @routes.post("/namespaces/{name}")
    async def preview_namespace(
        name: NamespaceName, draft: schemas.Edits, live: Live = True, if_match: IfMatch = None
    ) -> schemas.NamespaceReport:
        """A namespace's report after unsaved edits."""
        policy = await to_thread(drafted, file, draft.edits, if_match)
        reading = await cluster.read(policy.saved.resolver, name, live=live)
        return await to_thread(views.namespace, name, policy, reading, await _denials(cluster, policy, reading))

    @routes.get("/namespaces/{name}/effective")
    async def get_effective_policy(name: NamespaceName, live: Live = True) -> Explanation:
        """Each value with the scope that sets it. A namespace that is no project takes its tier from its live label."""
        resolver = (await to_thread(file.read)).resolver
        reading = await cluster.read(resolver, name, live=live and name not in resolver.policy.projects)
        return views.explained(name, resolver, reading.snapshot)

    @routes.post("/check")
    async def check_manifests(trial: schemas.Trial, live: Live = True, if_match: IfMatch = None) -> schemas.Verdicts:
        """What the cluster answers to a dry run of these manifests and their pods, and why. Nothing is created."""
        policy = await to_thread(drafted, file, trial.edits, if_match)
        if policy.basis == "invalid-draft":
            await to_thread(changes.validly_changed, policy.saved, trial.edits)
        return await trials.verdicts(trial, policy, cluster, live=live)

    @routes.post("/plan")
    async def plan_cards(
        draft: schemas.Edits,
        pods: Annotated[bool, Query(description="Serve the pods that run and wait now, not every grant.")] = False,
        drain: Annotated[bool, Query(description="Also change nodes on which GPU pods run.")] = False,
        live: Annotated[bool, Query(description="Use the cluster's nodes, even if pools have `cards`.")] = False,
        if_match: IfMatch = None,
    ) -> card_plans.CardPlan:
        """Whether the cards can keep the policy's promises after unsaved edits, and how to cut them."""
        policy = await to_thread(drafted, file, draft.edits, if_match)
        return await card_plans.planned(policy, cluster, live=live, for_pods=pods, drain=drain)

    return routes


async def _denials(cluster: Cluster, policy: Drafted, reading: Reading) -> list[Denial] | None:
    """None if no namespace's Events can be read. The rest of a report holds without them."""

    async def read(api: Api) -> list[list[Denial] | None]:
        return await asyncio.gather(*(denials.recent(api, policy.saved.resolver, seen) for seen in reading.snapshots))

    try:
        found = [each for each in await cluster.ask(read) if each is not None] if reading.answered else []
    except UserError:
        return None
    newest_first = sorted((denial for each in found for denial in each), key=lambda denial: denial.time, reverse=True)
    return newest_first if found else None
