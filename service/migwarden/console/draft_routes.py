"""What unsaved edits would mean. Nothing here changes the file or the cluster."""

import contextlib
from asyncio import to_thread
from typing import Annotated

from fastapi import APIRouter, Query

from migwarden.audit import report
from migwarden.cluster.deployed_policy import deployed_policy
from migwarden.console import changes, edit_schemas, schemas
from migwarden.console.drafts import IfMatch, matching
from migwarden.console.inherited import inherited
from migwarden.console.live import Cluster
from migwarden.console.merge import merge
from migwarden.console.policy_file import PolicyFile
from migwarden.console.report_routes import Live
from migwarden.errors import UserError
from migwarden.policy import lost_limits
from migwarden.policy.resolver import Resolver
from migwarden.problems import PolicyError


def router(file: PolicyFile, cluster: Cluster) -> APIRouter:
    routes = APIRouter(tags=["Reports"])

    @routes.get("/inherited")
    def get_inherited_values(parents: Annotated[edit_schemas.Parents, Query()]) -> list[edit_schemas.Inherited]:
        """What a scope of this section, with these parents, gets where it sets nothing itself."""
        return inherited(file.read().data, [], parents)

    @routes.post("/inherited")
    def preview_inherited_values(
        asked: edit_schemas.ParentsAfterEdits, if_match: IfMatch = None
    ) -> list[edit_schemas.Inherited]:
        """The same after these edits, which need not be valid yet. Nothing is saved."""
        return inherited(matching(file.read(), if_match).data, asked.edits, asked)

    @routes.post("/merge", response_model_exclude_unset=True)
    def merge_draft(draft: edit_schemas.Draft, if_match: IfMatch = None) -> edit_schemas.MergedDraft:
        """The edits that carry a draft over to the file as it is now, and their conflicts. Nothing is saved."""
        now = matching(file.read(), if_match)
        return edit_schemas.MergedDraft.of(
            merge(draft.base, draft.mine, now.data, draft.moves, draft.choices), now.etag
        )

    @routes.post("/impact")
    async def preview_edits(
        change: edit_schemas.Change, live: Live = True, if_match: IfMatch = None
    ) -> edit_schemas.Preview:
        """The diff of these edits, their problems, and what deploying the result would break. Nothing is saved."""
        old = matching(await to_thread(file.read), if_match)
        try:
            outcome = await to_thread(changes.changed, old, change.edits)
        except PolicyError as error:
            return edit_schemas.Preview(valid=False, diff="", problems=schemas.PolicyProblem.each_of(error.problems))
        preview = edit_schemas.Preview(
            valid=outcome.is_valid,
            files=outcome.files,
            diff=await to_thread(outcome.diff),
            problems=schemas.PolicyProblem.each_of(outcome.problems),
            leftovers=await to_thread(schemas.PolicyProblem.each_of, changes.leftovers(old, change.edits)),
        )
        if live and preview.valid:
            await _add_impact(preview, cluster, old.resolver, outcome.new.resolver)
        return preview

    return routes


async def _add_impact(preview: edit_schemas.Preview, cluster: Cluster, saved: Resolver, new: Resolver) -> None:
    """A deploy replaces the policy that the cluster runs, which need not be the file's."""
    reading, running = await cluster.read(saved), None
    preview.cluster = reading.state
    if reading.state and reading.answered:
        if reading.state.runs_this_policy:
            running = saved
        else:
            with contextlib.suppress(UserError):
                running = await cluster.ask(lambda api: deployed_policy(api, reading.snapshot))
        preview.replaces = "deployed" if running else "nothing" if reading.state.deployed is False else "unknown"
        found = await to_thread(reading.findings, lambda seen: report.impact(seen, running, new))
        preview.impact = schemas.FindingGroup.each_of(found)
    if preview.replaces == "unknown":
        preview.lost_limits = await to_thread(lambda: list(lost_limits.without_a_cluster(saved, new)))
