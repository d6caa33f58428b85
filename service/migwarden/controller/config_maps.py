"""Keep a copy of the policy in force, and delete the ConfigMaps of earlier policies and deploys."""

from migwarden import names
from migwarden.cluster.api import Api, path
from migwarden.cluster.caches import Caches
from migwarden.cluster.policies import Policies
from migwarden.controller.writes import WRITES, with_keys
from migwarden.kube.meta import Metadata
from migwarden.render import stored_policy
from migwarden.render.deploys import Deploy

_KIND = "ConfigMap"
_VOID = "none"


class ConfigMaps:
    def __init__(self, api: Api, caches: Caches, policies: Policies) -> None:
        self._api, self._caches, self._policies = api, caches, policies

    async def keep_copy(self, digest: str, packed: bytes) -> None:
        target = stored_policy.copy(digest, packed)
        live = self._caches.config_map(target["metadata"]["name"])
        if live and live.metadata.annotations.get(names.POLICY_ANNOTATION) == digest:
            return
        if live:
            await self._delete(live.metadata.name, live.metadata.uid)
        WRITES.labels(_KIND, "create").inc()
        await self._api.create(path("configmaps", namespace=names.NAMESPACE), target)

    async def void_earlier_deploys(self, deploy: Deploy) -> None:
        """Or a rollback to one of them would look finished before it has begun."""
        for metadata in self._ours():
            if metadata.labels.get(names.DEPLOY_LABEL, _VOID) in (deploy.id, _VOID):
                continue
            if metadata.name == names.DEPLOY_CONFIG_MAP:
                # Pulumi is about to update it, and would fail if it were gone.
                void = with_keys("labels", metadata.labels, {names.DEPLOY_LABEL: _VOID})
                target = path("configmaps", metadata.name, names.NAMESPACE)
                await self._api.patch(target, metadata.resource_version, void)
            else:
                await self._delete(metadata.name, metadata.uid)

    async def delete_old_policies(self) -> None:
        """To be called once the newest deploy's policy is in force."""
        kept = (
            names.POLICY_CONFIG_MAP,
            names.DEPLOY_CONFIG_MAP,
            names.DASHBOARD_CONFIG_MAP,
            stored_policy.copy_name(self._policies.digest),
        )
        for metadata in self._ours():
            if metadata.name not in kept and names.DEPLOY_LABEL not in metadata.labels:
                await self._delete(metadata.name, metadata.uid)

    def _ours(self) -> list[Metadata]:
        found = (stored.metadata for stored in self._caches.config_maps.items.get(names.NAMESPACE, {}).values())
        return [metadata for metadata in found if metadata.labels.get(names.OWNER_LABEL) == names.SERVICE]

    async def _delete(self, name: str, uid: str) -> None:
        WRITES.labels(_KIND, "delete").inc()
        await self._api.delete(path("configmaps", name, names.NAMESPACE), uid)
