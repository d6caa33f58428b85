"""The HTTPS routes that the API server calls, and the one that Prometheus calls with a token.

Their paths change while the service runs, and a router with middleware would add a tenth to a review's time. So they
are a plain ASGI application, beside the FastAPI one for probes and metrics.
"""

import time
from collections.abc import Awaitable, Callable

from fastapi.responses import JSONResponse
from prometheus_client import Counter, Histogram
from starlette.types import ASGIApp, Receive, Scope, Send

from migwarden import telemetry
from migwarden.cluster.watch import until
from migwarden.controller.gate import Gate
from migwarden.errors import printable
from migwarden.server import protocol
from migwarden.server.handlers import Handlers
from migwarden.server.paths import Paths, Route
from migwarden.server.protocol import Response
from migwarden.server.questions import Questions

_DECISIONS = Counter("migwarden_decisions", "Reviews answered.", ["webhook", "decision"])
_SECONDS = Histogram(
    "migwarden_review_seconds",
    "Time from a review's last byte to its answer.",
    ["webhook"],
    buckets=(0.0001, 0.00025, 0.0005, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5),
)
_PATIENCE_SECONDS = 3
_JSON = (b"content-type", b"application/json")
_TEXT = (b"content-type", b"text/plain; charset=utf-8")


class _Endpoint:
    """The body goes to msgspec as bytes, with no request object or validation in between."""

    def __init__(self, webhook: str, handle: Callable[[bytes], Awaitable[Response]], gate: Gate, *more: str) -> None:
        """`more` are its decisions besides the usual ones."""
        self._handle, self._gate = handle, gate
        self._seconds = _SECONDS.labels(webhook)
        decisions = ("allowed", "changed", "warned", "denied", "malformed", "error")
        self._counts = {decision: _DECISIONS.labels(webhook, decision) for decision in (*decisions, *more)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        body = await _read(receive)
        started = time.perf_counter()
        status, decision, answer = await self._answer(body)
        headers = [_JSON if status == 200 else _TEXT, (b"content-length", b"%d" % len(answer))]
        # The API server then closes this connection itself, and no request is lost in the closing.
        if self._gate.stopping:
            headers.append((b"connection", b"close"))
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": answer})
        self._counts[decision].inc()
        self._seconds.observe(time.perf_counter() - started)

    async def _answer(self, body: bytes | None) -> tuple[int, str, bytes]:
        """An error is never an AdmissionReview, so the API server follows the webhook's failure policy."""
        if body is None:
            return 413, "malformed", b"The review is larger than %d MiB." % (protocol.MAX_BYTES // 2**20)
        try:
            response = await self._handle(body)
        except (ValueError, RecursionError) as error:
            return 400, "malformed", printable(f"This is not a valid AdmissionReview: {error}").encode()
        except Exception as error:
            telemetry.failed("review", error)
            return 500, "error", b"The review failed; the service's log says why."
        if not response.allowed:
            decision = "answered" if response.status and response.status.details else "denied"
        else:
            decision = "changed" if response.patch else "warned" if response.warnings else "allowed"
        return 200, decision, protocol.encode(response)


async def _read(receive: Receive) -> bytes | None:
    """None past the limit."""
    chunks, size = [], 0
    while True:
        message = await receive()
        chunks.append(message.get("body", b""))
        size += len(chunks[-1])
        if size > protocol.MAX_BYTES:
            return None
        if not message.get("more_body"):
            return b"".join(chunks)


def admission_app(handlers: Handlers, paths: Paths, gate: Gate, questions: Questions, metrics: ASGIApp) -> ASGIApp:
    endpoints = {
        Route.MUTATE: _Endpoint("mutate", handlers.mutate, gate),
        Route.VALIDATE: _Endpoint("validate", handlers.validate, gate),
        Route.VALIDATE_PROJECT: _Endpoint("validate", handlers.validate_project, gate),
        Route.WARN: _Endpoint("warn", handlers.warn, gate),
        Route.ANSWER: _Endpoint("question", questions.answer, gate, "answered"),
    }
    not_found = JSONResponse({"detail": "Not Found"}, 404)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        route = None
        if scope["method"] == "POST":
            route = paths.route(scope["path"])
            # The API server may have seen a new path before this replica has.
            if route is None and await until(lambda: paths.route(scope["path"]), _PATIENCE_SECONDS):
                route = paths.route(scope["path"])
        await (endpoints[route] if route else metrics if scope["path"] == "/metrics" else not_found)(
            scope, receive, send
        )

    return app
