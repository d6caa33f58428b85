"""The application: the API, the page's files, and how refusals are worded."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from functools import cache
from http import HTTPStatus
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response, Security
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException

from migwarden import __version__
from migwarden.console import api_examples, draft_routes, policy_routes, report_routes
from migwarden.console.guard import Guard
from migwarden.console.live import Cluster
from migwarden.console.policy_file import PolicyFile, StaleError
from migwarden.console.replacing import UnwritableError
from migwarden.console.schemas import PolicyProblem, Refusal
from migwarden.console.versions import BrokenFileError
from migwarden.errors import UserError, printable
from migwarden.problems import PolicyError, Problem, dotted

_STATIC = Path(__file__).with_name("static")
# Named here because the system's table of types can be wrong, and a browser refuses a module of the wrong type.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_STATUSES: dict[type[UserError], HTTPStatus] = {
    StaleError: HTTPStatus.PRECONDITION_FAILED,
    BrokenFileError: HTTPStatus.CONFLICT,
    UnwritableError: HTTPStatus.CONFLICT,
}
_REFUSALS: dict[int | str, dict[str, Any]] = {
    401: {"model": Refusal, "description": "The token is missing or wrong."},
    409: {"model": Refusal, "description": "A file on disk has errors, or cannot be read or written."},
    422: {"model": Refusal, "description": "The request is not valid, or would make the policy invalid."},
}


def create_app(file: PolicyFile, cluster: Cluster, token: str) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        await cluster.close()

    app = FastAPI(
        title="migwarden console",
        version=__version__,
        description="Every request needs the token from the printed address. A write needs `If-Match` too.",
        openapi_url="/api/openapi.json",
        # FastAPI's own viewers load their scripts from the internet.
        docs_url=None,
        redoc_url=None,
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
        lifespan=lifespan,
        exception_handlers={UserError: _user_error, HTTPException: _http_error, RequestValidationError: _bad_request},
    )
    # This only describes the token. The guard checks it, before any body is read.
    described = [Security(HTTPBearer(auto_error=False))]
    for router in (policy_routes.router(file), report_routes.router(file, cluster), draft_routes.router(file, cluster)):
        app.include_router(router, prefix="/api", dependencies=described, responses=_REFUSALS)
    app.openapi = cache(lambda describe=app.openapi: api_examples.added_to(describe()))  # type: ignore[method-assign]
    files = {
        f"/{path.relative_to(_STATIC).as_posix()}": path for path in _STATIC.rglob("*") if path.suffix in _MEDIA_TYPES
    }
    files["/"] = files.pop("/index.html")
    for address, source in files.items():
        app.add_route(address, _serving(source), include_in_schema=False)
    app.add_middleware(Guard, token=token, public=frozenset(files))
    return app


def _serving(source: Path) -> Callable[[Request], Awaitable[Response]]:
    async def serve(_: Request) -> Response:
        return Response(source.read_bytes(), media_type=_MEDIA_TYPES[source.suffix])

    return serve


def _refusal(
    status: int, detail: str, problems: Iterable[Problem] = (), headers: Mapping[str, str] | None = None
) -> Response:
    return JSONResponse(Refusal(detail=detail, problems=PolicyProblem.each_of(problems)).model_dump(), status, headers)


async def _user_error(_: Request, error: UserError) -> Response:
    status = _STATUSES.get(type(error), HTTPStatus.UNPROCESSABLE_ENTITY)
    if isinstance(error, PolicyError):
        return _refusal(status, "These edits would make the policy invalid. Nothing was saved.", error.problems)
    return _refusal(status, str(error), error.problems if isinstance(error, BrokenFileError) else ())


async def _http_error(_: Request, error: HTTPException) -> Response:
    return _refusal(error.status_code, error.detail, headers=error.headers)


async def _bad_request(request: Request, error: RequestValidationError) -> Response:
    reasons = [printable(_reason(invalid)) for invalid in error.errors()[:10]]
    if request.method != "GET" and "json" not in request.headers.get("content-type", ""):
        reasons.append("Send the body as application/json.")
    return _refusal(HTTPStatus.UNPROCESSABLE_ENTITY, "\n".join(reasons))


def _reason(invalid: Mapping[str, Any]) -> str:
    """A location starts with the part of the request, such as "body", which the field's name makes plain."""
    _, *field = invalid["loc"]
    if invalid["type"] == "json_invalid":
        return f"The body is not JSON, from character {field[0] + 1} on: {invalid['ctx']['error']}."
    return f"{dotted(tuple(field)) or 'The body'}: {invalid['msg'].removeprefix('Value error, ')}"
