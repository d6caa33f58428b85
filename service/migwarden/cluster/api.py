"""Requests to the API server, in raw JSON: the official client's models are slow and large."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import aiohttp
import msgspec

from migwarden import __version__, names
from migwarden.cluster import credentials
from migwarden.cluster.failures import cause_of
from migwarden.errors import UserError, printable

T = TypeVar("T")
Query = Mapping[str, str]

_GROUPS = {
    **dict.fromkeys(("daemonsets", "deployments", "replicasets", "statefulsets"), "apps"),
    **dict.fromkeys(("cronjobs", "jobs"), "batch"),
    "tokenreviews": "authentication.k8s.io",
    "subjectaccessreviews": "authorization.k8s.io",
    "clusterpolicies": "nvidia.com",
    "runtimeclasses": "node.k8s.io",
    "priorityclasses": "scheduling.k8s.io",
    "clusterroles": "rbac.authorization.k8s.io",
    **dict.fromkeys(("deviceclasses", "resourceclaims", "resourceclaimtemplates", "resourceslices"), names.DRA_GROUP),
    **dict.fromkeys(("mutatingadmissionpolicies", "mutatingadmissionpolicybindings"), names.ADMISSION_GROUP),
    **dict.fromkeys(("mutatingwebhookconfigurations", "validatingwebhookconfigurations"), names.ADMISSION_GROUP),
}
_JSON = "application/json"
_REQUEST_TIMEOUT = aiohttp.ClientTimeout(total=20, sock_connect=5)
# Small enough that decoding a page holds up no review for long.
_PAGE_SIZE = "500"
# As many as client-go makes. It sets no limit on the time, but a command has to end.
_MOST_RETRIES = 10
_MOST_WAITING_SECONDS = 60
# The statuses that we act on. From a sign-in proxy they would pass for data, for RBAC or for a missing object.
_MEANINGFUL = (HTTPStatus.OK, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)
_WARNING = re.compile(r'299 \S+ "((?:[^"\\]|\\.)*)"')


class ClusterError(UserError):
    """The API server said no. `status` is 0 if it could not be reached.

    `retry_after` is the wait that it asked for, `said` is its own message, and `causes` are its details by reason.
    """

    def __init__(
        self, status: int, message: str, retry_after: int | None = None, said: str = "", causes: Query | None = None
    ) -> None:
        super().__init__(printable(message))
        self.status, self.retry_after, self.said, self.causes = status, retry_after, said, causes or {}

    @property
    def is_race(self) -> bool:
        """The other replica was quicker, or our cache is a moment behind."""
        return self.status in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND)


class _SilenceError(ClusterError):
    """No answer came in time."""


class _ListMetadata(msgspec.Struct):
    version: str = msgspec.field(default="", name="resourceVersion")
    next_page: str = msgspec.field(default="", name="continue")


class _Page(msgspec.Struct):
    metadata: _ListMetadata
    items: list[msgspec.Raw] | None = None


class _Cause(msgspec.Struct):
    reason: str = ""
    message: str = ""


class _Details(msgspec.Struct, rename="camel"):
    retry_after_seconds: int | None = None
    causes: list[_Cause] = []


class Status(msgspec.Struct):
    code: int = 0
    message: str = ""
    details: _Details | None = None


class _Version(msgspec.Struct):
    minor: str


@dataclass(frozen=True)
class Admitted:
    """The answer to a dry run that passed."""

    stored: dict[str, Any]
    warnings: list[str]


def path(plural: str, name: str = "", namespace: str = "") -> str:
    """The path of a collection or an object, for the kinds that the service uses."""
    root = f"/apis/{_GROUPS[plural]}/v1" if plural in _GROUPS else "/api/v1"
    parts = (*(("namespaces", namespace) if namespace else ()), plural, *((name,) if name else ()))
    return "/".join((root, *(quote(part, safe="") for part in parts)))


def _accept(metadata_only: bool, suffix: str = "") -> str:
    return f"{_JSON};as=PartialObjectMetadata{suffix};g=meta.k8s.io;v=v1" if metadata_only else _JSON


class Api:
    def __init__(
        self,
        session: aiohttp.ClientSession,
        loaded: credentials.Credentials,
        reload: Callable[[], Awaitable[credentials.Credentials]],
    ) -> None:
        self._session = session
        self._reload = reload
        self._renewing = asyncio.Lock()
        self.credentials = loaded

    async def get(self, target: str, kind: type[T]) -> T | None:
        """None if there is no such object."""
        try:
            return self.decoded(await self.send("GET", target), kind)
        except ClusterError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise

    async def list(
        self, collection: str, kind: type[T], query: Query | None = None, *, metadata_only: bool = False
    ) -> tuple[list[T], str]:
        """Every item, and the version from which to watch. A failed page fails the whole list."""
        items: list[T] = []
        version = ""
        async for page, version in self.pages(collection, query, metadata_only=metadata_only):  # noqa: B007
            items += (self.decoded(item, kind) for item in page)
        return items, version

    async def pages(
        self, collection: str, query: Query | None = None, *, metadata_only: bool = False
    ) -> AsyncIterator[tuple[Sequence[msgspec.Raw], str]]:
        """The same a page at a time, for a list that is too long to hold."""
        page_query = {**(query or {}), "limit": _PAGE_SIZE}
        while True:
            body, _ = await self._read("GET", collection, page_query, {"Accept": _accept(metadata_only, "List")})
            page = self.decoded(body, _Page)
            yield page.items or (), page.metadata.version
            if not page.metadata.next_page:
                return
            page_query["continue"] = page.metadata.next_page

    async def version(self, collection: str, query: Query) -> str:
        """The version that a list would have now, at the cost of one item's metadata."""
        body, _ = await self._read("GET", collection, {**query, "limit": "1"}, {"Accept": _accept(True, "List")})
        return self.decoded(body, _Page).metadata.version

    async def answers_within(self, seconds: float) -> bool:
        """Whether anything comes back in time, even a refusal. Raises ClusterError if it is not from Kubernetes."""
        try:
            async with self._open("GET", "/version", {}, {}, None, aiohttp.ClientTimeout(total=seconds)) as response:
                self.decoded(await response.read(), _Version)
        except _SilenceError:
            return False
        except ClusterError as error:
            if not error.status:
                raise
        return True

    async def minor_version(self) -> int:
        """Of Kubernetes 1. The newest that we know, if the cluster does not say. Every user may ask this."""
        version = await self.get("/version", _Version)
        # EKS and GKE write "34+".
        digits = version and re.match(r"\d+", version.minor)
        return int(digits[0]) if digits else names.NEWEST_KUBERNETES

    async def dry_run(self, target: str, body: Any, *, exists: bool = False) -> Admitted:
        """Create in a collection, or apply to an object that `exists`, as strictly as kubectl. Nothing is stored."""
        query = {"dryRun": "All", "fieldValidation": "Strict", "fieldManager": "kubectl"}
        method, content_type = ("PATCH", "application/apply-patch+yaml") if exists else ("POST", _JSON)
        query |= {"force": "true"} if exists else {}
        data = msgspec.json.encode(body)
        answer, warnings = await self._read(method, target, query, {"Content-Type": content_type}, data)
        stored = self.decoded(answer, dict[str, Any])
        return Admitted(stored, [re.sub(r"\\(.)", r"\1", text) for text in _WARNING.findall(warnings)])

    async def create(self, collection: str, body: Any) -> bytes:
        return await self.send("POST", collection, body)

    async def patch(self, target: str, version: str, operations: Any) -> bytes:
        """A JSON Patch that fails with 409 if the object has changed since `version`."""
        precondition = {"op": "replace", "path": "/metadata/resourceVersion", "value": version}
        return await self.send("PATCH", target, [precondition, *operations], "application/json-patch+json")

    async def delete(self, target: str, uid: str) -> bytes:
        """The UID spares a namesake that was made meanwhile."""
        return await self.send("DELETE", target, {"preconditions": {"uid": uid}})

    async def send(self, method: str, target: str, body: Any = None, content_type: str = _JSON) -> bytes:
        query = {"fieldManager": names.FIELD_MANAGER} if method in ("POST", "PUT", "PATCH") else {}
        data = None if body is None else msgspec.json.encode(body)
        return (await self._read(method, target, query, {"Content-Type": content_type}, data))[0]

    @asynccontextmanager
    async def stream(
        self, collection: str, query: Query, *, silence: float, metadata_only: bool
    ) -> AsyncIterator[AsyncIterator[bytes]]:
        """The lines of a watch, which fails after `silence` seconds without a byte.

        Waiting out a Retry-After is left to the caller, who has to know that no changes arrive meanwhile.
        """
        timeout = aiohttp.ClientTimeout(sock_connect=_REQUEST_TIMEOUT.sock_connect, connect=silence, sock_read=silence)
        async with self._open("GET", collection, query, {"Accept": _accept(metadata_only)}, None, timeout) as response:
            yield _lines(response)

    async def _read(
        self, method: str, target: str, query: Query, headers: dict[str, str], data: bytes | None = None
    ) -> tuple[bytes, str]:
        """The body and the Warning headers. A request is sent again, even a write, if the API server says when to."""
        retries = waited = 0
        while True:
            try:
                async with self._open(method, target, query, headers, data) as response:
                    return await response.read(), ", ".join(response.headers.getall("Warning", ()))
            except ClusterError as error:
                if error.retry_after is None:
                    raise
                retries, waited = retries + 1, waited + error.retry_after
                if retries > _MOST_RETRIES or waited > _MOST_WAITING_SECONDS:
                    message = f"{error} (it asks to try again in {error.retry_after} s)"
                    raise ClusterError(error.status, message, error.retry_after, error.said) from None
                await asyncio.sleep(error.retry_after)

    @asynccontextmanager
    async def _open(
        self,
        method: str,
        target: str,
        query: Query,
        headers: dict[str, str],
        data: bytes | None = None,
        timeout: aiohttp.ClientTimeout = _REQUEST_TIMEOUT,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            for may_retry in (True, False):
                used = self.credentials
                async with self._session.request(
                    method,
                    used.configuration.host + target,
                    params=query,
                    data=data,
                    headers=[*headers.items(), *await used.headers()],
                    ssl=used.tls,
                    server_hostname=used.configuration.tls_server_name,
                    proxy=used.proxy.url if used.proxy else None,
                    proxy_headers=used.proxy.headers if used.proxy else None,
                    timeout=timeout,
                ) as response:
                    if response.content_type == "text/html" and response.status in _MEANINGFUL:
                        raise self._foreign("a web page")
                    if response.ok:
                        yield response
                        return
                    if response.status != HTTPStatus.UNAUTHORIZED or not may_retry:
                        raise _refusal(response, await response.read())
                await self._renew(used)
        except (aiohttp.ClientError, OSError) as error:
            raise self.unreachable(error) from None

    def unreachable(self, error: Exception) -> ClusterError:
        used = self.credentials
        route = f" through the proxy {used.proxy.url}" if used.proxy else ""
        kind = _SilenceError if isinstance(error, TimeoutError) else ClusterError
        return kind(0, f"Cannot reach the cluster at {used.configuration.host}{route}: {cause_of(error)}")

    def _foreign(self, answer: str) -> ClusterError:
        host = self.credentials.configuration.host
        advice = "You may have to sign in to a proxy or VPN first, or the kubeconfig names the wrong server."
        return ClusterError(0, f"The server at {host} answered with {answer}, not with Kubernetes' API. {advice}")

    def decoded(self, body: bytes | msgspec.Raw, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(body, type=kind)
        except msgspec.ValidationError as error:
            raise self._foreign(f"unexpected JSON ({error})") from None
        except (msgspec.DecodeError, UnicodeError):
            raise self._foreign("something that is not JSON") from None

    async def _renew(self, refused: credentials.Credentials) -> None:
        """The client never renews a kubeconfig's token by itself. Requests refused together share one renewal."""
        async with self._renewing:
            if self.credentials is refused:
                try:
                    self.credentials = await self._reload()
                except UserError as error:
                    raise ClusterError(HTTPStatus.UNAUTHORIZED, str(error)) from None


def _retry_after(response: aiohttp.ClientResponse) -> int | None:
    """As in client-go, it counts only on a 429 or a 5xx, and only in whole seconds."""
    seconds = response.headers.get("Retry-After", "")
    may_pass = response.status == HTTPStatus.TOO_MANY_REQUESTS or response.status >= HTTPStatus.INTERNAL_SERVER_ERROR
    return int(seconds) if may_pass and seconds.isdecimal() else None


def _refusal(response: aiohttp.ClientResponse, body: bytes) -> ClusterError:
    try:
        status = msgspec.json.decode(body, type=Status)
    except (msgspec.DecodeError, UnicodeError):
        status = Status()
    reason = f"The cluster answered {response.status}" + (f": {status.message}" if status.message else ".")
    causes = {cause.reason: cause.message for cause in status.details.causes} if status.details else {}
    return ClusterError(response.status, reason, _retry_after(response), status.message, causes)


async def _lines(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    # aiohttp's own readline gives up on lines as long as a large webhook configuration.
    rest = b""
    async for chunk in response.content.iter_any():
        *lines, rest = (rest + chunk).split(b"\n")
        for line in lines:
            yield line
            await asyncio.sleep(0)  # Reviews go first in a burst of events.


@asynccontextmanager
async def connect(kubeconfig: Path | None = None, context: str | None = None) -> AsyncIterator[Api]:
    loaded = await credentials.load(kubeconfig, context)
    async with aiohttp.ClientSession(headers={"User-Agent": f"{names.SERVICE}/{__version__}"}) as session:
        yield Api(session, loaded, lambda: credentials.load(kubeconfig, context))
