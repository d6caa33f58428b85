"""Where the API server serves any kind."""

import asyncio
import re

import msgspec

from migwarden.cluster.api import Api
from migwarden.kube import naming

_API_VERSION = re.compile(rf"(?:{naming.DNS_NAME}/)?[a-z][a-z0-9-]*")


class Resource(msgspec.Struct, rename="camel"):
    name: str
    kind: str
    namespaced: bool
    short_names: list[str] = []
    root: str = ""

    def collection(self, namespace: str) -> str:
        return "/".join((self.root, *(("namespaces", namespace) if self.namespaced else ()), self.name))


class _Resources(msgspec.Struct):
    resources: list[Resource]


class Discovery:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._served: dict[str, list[Resource]] = {}
        self._asking = asyncio.Lock()

    async def resource(self, api_version: str, kind: object) -> Resource | None:
        if not _API_VERSION.fullmatch(api_version):
            return None
        root = f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
        async with self._asking:
            if root not in self._served:
                found = await self._api.get(root, _Resources)
                self._served[root] = (
                    [msgspec.structs.replace(own, root=root) for own in found.resources] if found else []
                )
        return next((each for each in self._served[root] if each.kind == kind and "/" not in each.name), None)
