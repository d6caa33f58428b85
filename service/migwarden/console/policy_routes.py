"""Read and write the policy file, whole or by scope."""

from http import HTTPStatus
from typing import Annotated, Any

from fastapi import APIRouter, Body, HTTPException, Response
from fastapi.responses import JSONResponse
from pydantic import SkipValidation

from migwarden.console import changes
from migwarden.console.drafts import IfMatch, matching
from migwarden.console.edit_schemas import Change, PolicyDocument, Project, Saved
from migwarden.console.policy_file import PolicyFile
from migwarden.console.schemas import PolicyProblem, Refusal
from migwarden.console.versions import Version
from migwarden.policy import model
from migwarden.problems import unknown
from migwarden.yamlio.edits import Edit

_SECTIONS = {"tiers": model.Tier, "departments": model.Department, "projects": Project}
_WRITE_REFUSALS: dict[int | str, dict[str, Any]] = {
    412: {"model": Refusal, "description": "A file has changed since the policy had that `ETag`."},
    428: {"model": Refusal, "description": "`If-Match` is missing."},
}
_NO_SCOPE: dict[int | str, dict[str, Any]] = {404: {"model": Refusal, "description": "There is no such scope."}}


class _Writer:
    def __init__(self, file: PolicyFile) -> None:
        self.file = file

    def expected(self, if_match: str | None) -> Version:
        if if_match in (None, "", "*"):
            detail = "A write needs If-Match, with the ETag of the policy that you read. Nothing was saved."
            raise HTTPException(HTTPStatus.PRECONDITION_REQUIRED, detail)
        return matching(self.file.read(), if_match)

    def save(self, old: Version, edits: list[Edit], response: Response) -> Saved:
        outcome = changes.validly_changed(old, edits)
        new = outcome.new
        if new is not old:
            self.file.replace(old, new)
        response.headers["ETag"] = new.etag
        problems = [*new.warnings, *changes.dropped_files(old, new), *changes.leftovers(old, edits)]
        return Saved(etag=new.etag, files=outcome.files, diff=outcome.diff(), problems=PolicyProblem.each_of(problems))


def router(file: PolicyFile) -> APIRouter:
    routes, writer = APIRouter(prefix="/policy", tags=["Policy"]), _Writer(file)

    @routes.get("", response_model=PolicyDocument)
    def get_policy() -> Response:
        """The whole policy, its warnings, and the `ETag` that a write needs."""
        version = file.read()
        problems = [problem.model_dump() for problem in PolicyProblem.each_of(version.warnings)]
        files = [{"name": name, "department": version.departments.get(name)} for name in version.files]
        places = {"file": str(file.path), "location": str(file.path.absolute()), "files": files}
        body = {"etag": version.etag, "policy": version.data, "problems": problems}
        return JSONResponse(places | body, headers={"ETag": version.etag})

    @routes.patch("", responses=_WRITE_REFUSALS)
    def edit_policy(change: Change, response: Response, if_match: IfMatch = None) -> Saved:
        """Make several edits as one, such as both halves of moving a slice between projects."""
        return writer.save(writer.expected(if_match), change.edits, response)

    @routes.get("/cluster", response_model=model.Cluster)
    def get_cluster() -> Response:
        """What this scope itself sets."""
        version = file.read()
        return JSONResponse(version.data.get("cluster", {}), headers={"ETag": version.etag})

    # Bodies are validated as part of the whole file, which gives problems their paths and lines.
    @routes.put("/cluster", responses=_WRITE_REFUSALS)
    def put_cluster(
        scope: Annotated[SkipValidation[model.Cluster], Body()], response: Response, if_match: IfMatch = None
    ) -> Saved:
        """Replace the scope. Only the lines whose values differ are rewritten."""
        return writer.save(writer.expected(if_match), [_setting(["cluster"], scope)], response)

    @routes.delete("/cluster", responses=_WRITE_REFUSALS)
    def delete_cluster(response: Response, if_match: IfMatch = None) -> Saved:
        """Remove every cluster-wide setting."""
        return writer.save(writer.expected(if_match), [Edit(op="remove", path=["cluster"])], response)

    for section, shape in _SECTIONS.items():
        _add_section(routes, writer, section, shape)
    return routes


def _setting(path: list[int | str], scope: Any) -> Edit:
    if not isinstance(scope, dict):
        raise HTTPException(HTTPStatus.UNPROCESSABLE_ENTITY, "Send the scope as a JSON object, as application/json.")
    return Edit.model_construct(op="set", path=path, value=scope)


def _add_section(routes: APIRouter, writer: _Writer, section: str, shape: Any) -> None:
    path, noun = f"/{section}/{{name}}", section.removesuffix("s")

    def existing(version: Version, name: str) -> Any:
        scopes = version.data.get(section, {})
        if name not in scopes:
            raise HTTPException(HTTPStatus.NOT_FOUND, unknown(noun, name, scopes), {"ETag": version.etag})
        return scopes[name]

    @routes.get(path, name=f"get_{noun}", response_model=shape, responses=_NO_SCOPE)
    def get_scope(name: str) -> Response:
        """What this scope itself sets."""
        version = writer.file.read()
        return JSONResponse(existing(version, name), headers={"ETag": version.etag})

    @routes.put(path, name=f"put_{noun}", responses=_WRITE_REFUSALS)
    def put_scope(
        name: str, scope: Annotated[shape, SkipValidation, Body()], response: Response, if_match: IfMatch = None
    ) -> Saved:
        """Add or replace the scope. Only the lines whose values differ are rewritten."""
        return writer.save(writer.expected(if_match), [_setting([section, name], scope)], response)

    @routes.delete(path, name=f"delete_{noun}", responses=_WRITE_REFUSALS | _NO_SCOPE)
    def delete_scope(name: str, response: Response, if_match: IfMatch = None) -> Saved:
        """Remove the scope from its file. No deploy deletes a namespace or its workloads."""
        old = writer.expected(if_match)
        existing(old, name)
        return writer.save(old, [Edit(op="remove", path=[section, name])], response)
