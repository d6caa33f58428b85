"""Queries to Prometheus' HTTP API. Times are in milliseconds since 1970, as Prometheus stores them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Generic, TypeVar

import aiohttp
import msgspec
from yarl import URL

from migwarden.cluster.failures import cause_of
from migwarden.errors import UserError, printable

T = TypeVar("T")

# Prometheus runs 20 queries at once unless it is told otherwise, and has others to serve.
_MOST_AT_ONCE = 4
# A little more than the two minutes after which it gives a query up.
_TIMEOUT = aiohttp.ClientTimeout(total=130, sock_connect=5)


class Series(msgspec.Struct, gc=False):
    metric: dict[str, str]
    # Seconds and a number. An instant vector has the first, and a range vector the second.
    value: tuple[float, str] = (0, "0")
    values: list[tuple[float, str]] = []


class _Result(msgspec.Struct):
    result: list[Series]


class _Envelope(msgspec.Struct, Generic[T]):
    status: str
    data: T | None = None
    error: str = ""
    warnings: list[str] = []


class Prometheus:
    def __init__(self, session: aiohttp.ClientSession, url: URL) -> None:
        self._session, self._url = session, url
        self._asking = asyncio.Semaphore(_MOST_AT_ONCE)
        # Without a password.
        self.name = printable(str(url.with_user(None).with_query(None)))

    async def query(self, expression: str, at: int) -> list[Series]:
        found = await self._get("query", _Result, query=expression, time=_seconds(at))
        return found.result if found else []

    async def has(self, metric: str, start: int, end: int) -> bool:
        span = {"match[]": metric, "start": _seconds(start), "end": _seconds(end)}
        return metric in (await self._get("label/__name__/values", list[str], **span) or ())

    async def _get(self, route: str, kind: type[T], **parameters: str) -> T | None:
        """Raises UserError."""
        target = (self._url / "api/v1" / route).with_query(self._url.query).update_query(parameters)
        try:
            async with self._asking, self._session.get(target) as response:
                body = await response.read()
        except (aiohttp.ClientError, OSError) as error:
            raise UserError(f"Cannot reach Prometheus at {self.name}: {printable(cause_of(error))}") from None
        envelope: Any = _Envelope
        try:
            answer: _Envelope[T] = msgspec.json.decode(body, type=envelope[kind])
        except (msgspec.DecodeError, UnicodeError):
            advice = " Put a bearer token in PROMETHEUS_TOKEN, or user:password@ in the URL." * (
                response.status in (401, 403)
            )
            raise UserError(f"{self.name} answered {response.status}, and not with Prometheus' API.{advice}") from None
        # Thanos warns of a store that did not answer, and a bill without its data would be wrong.
        if answer.status != "success" or answer.warnings:
            raise UserError(
                printable(f"Prometheus did not answer in full: {answer.error or '; '.join(answer.warnings)}")
            )
        return answer.data


def _seconds(milliseconds: int) -> str:
    return f"{milliseconds / 1000:.3f}"


@asynccontextmanager
async def connect(address: str, token: str) -> AsyncIterator[Prometheus]:
    try:
        url = URL(address)
        if url.scheme not in ("http", "https") or not url.host:
            raise ValueError
    except ValueError:
        raise UserError("--prometheus takes a URL such as http://localhost:9090.") from None
    if token and (url.user is not None or not token.isprintable()):
        raise UserError("PROMETHEUS_TOKEN has to be one line, and cannot go with a user in the URL.")
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    async with aiohttp.ClientSession(headers=headers, timeout=_TIMEOUT, trust_env=True) as session:
        yield Prometheus(session, url)
