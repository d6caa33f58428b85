"""Write the webhooks of a policy into the two webhook configurations, each with a caBundle and a secret path.

Only a deploy creates a configuration. So the emergency stop, which deletes them, is never undone.
"""

import asyncio
import base64
import time

import msgspec

from migwarden import names
from migwarden.cluster.api import Api, path
from migwarden.cluster.caches import Caches
from migwarden.cluster.watch import Watch, until
from migwarden.controller.writes import WRITES, add, report_repair, with_keys
from migwarden.gpus import claims
from migwarden.kube.deploys import WholeWebhooks
from migwarden.kube.meta import Labelled
from migwarden.policy.resolver import Resolver
from migwarden.render import stored_policy, webhook_configurations
from migwarden.render.objects import Object
from migwarden.server import paths
from migwarden.server.certificates import Certificates

# A failed call shows its URL to the tenant, and not every failure is one that we see.
_PATH_SECONDS = 3600


class Configurations:
    def __init__(self, api: Api, caches: Caches, certificates: Certificates) -> None:
        self._api, self._caches, self._certificates = api, caches, certificates
        # The validating one first, because it names the policy in force.
        self._watches = (caches.validating, caches.mutating)
        # A replica that starts may be ending an outage.
        self._started = time.time()
        self._rendered: dict[str, list[Object]] = {}

    def name(self, digest: str) -> bool:
        """Whether both have the webhooks of this policy."""
        return all(
            watch.one and watch.one.webhooks and watch.one.metadata.annotations.get(names.POLICY_ANNOTATION) == digest
            for watch in self._watches
        )

    async def prepare(self, resolver: Resolver) -> None:
        """Render this policy's webhooks, beside those of the last one."""
        if resolver.digest not in self._rendered:
            rendered = await asyncio.to_thread(webhook_configurations.configurations, resolver)
            self._rendered = dict(list(self._rendered.items())[-1:]) | {resolver.digest: rendered[::-1]}

    @property
    def are_released(self) -> bool:
        return not any(watch.one and _released(watch.one) for watch in self._watches)

    async def release(self) -> None:
        """Take the webhooks from whoever else owns them, or their next apply, which has none, would remove them."""
        for watch in self._watches:
            if (live := watch.one) and (managers := _released(live)):
                await self._patch(watch, live, [add("/metadata/managedFields", managers)])

    async def write(self, resolver: Resolver, *, spare: str, renews_paths: bool) -> None:
        """A configuration that names the policy `spare` is left alone: another replica is a moment ahead."""
        await self.prepare(resolver)
        for watch, target in zip(self._watches, self._rendered[resolver.digest], strict=True):
            live = watch.one
            if live is None or (spare and live.metadata.annotations.get(names.POLICY_ANNOTATION) == spare):
                continue
            metadata = target["metadata"]
            annotations = metadata["annotations"] | stored_policy.reference(resolver.digest)
            operations = with_keys("labels", live.metadata.labels, metadata["labels"])
            operations += with_keys("annotations", live.metadata.annotations, annotations)
            is_edited = live.metadata.annotations.get(names.POLICY_ANNOTATION) == resolver.digest and (
                bool(operations) or list(map(webhook_configurations.as_rendered, live.webhooks)) != target["webhooks"]
            )
            classes = self._caches.device_classes.items.get("", {})
            others = (name for name in classes if not claims.Classes(classes).has_gpus(name))
            webhooks = webhook_configurations.sparing_other_devices(target["webhooks"], others)
            written = await self._connect(watch, live, webhooks, operations, renews_paths=renews_paths)
            if written and is_edited:
                await report_repair(self._api, target, live.metadata.uid)

    async def keep_connected(self) -> None:
        """For webhooks that another release wrote, and may still answer."""
        for watch in self._watches:
            if live := watch.one:
                await self._connect(watch, live, live.webhooks, [], renews_paths=False)

    async def answer(self) -> None:
        """Terraform waits for this on a configuration that it has just created, as after the emergency stop."""
        answer = {names.ANSWERED_ANNOTATION: "true"}
        for watch in self._watches:
            if (live := watch.one) and (due := with_keys("annotations", live.metadata.annotations, answer)):
                await self._patch(watch, live, due)

    async def _connect(
        self,
        watch: Watch[WholeWebhooks],
        live: WholeWebhooks,
        webhooks: list[Object],
        operations: list[Object],
        *,
        renews_paths: bool,
    ) -> bool:
        """Whether the configuration changed."""
        bundle, prefix = base64.b64encode(self._certificates.bundle).decode(), paths.new_prefix()
        known = {str(webhook["name"]): paths.path_of(webhook) for webhook in live.webhooks}
        # By another replica's clock, the certificate may have changed in our future.
        now = time.time()
        moments = (self._started, self._certificates.renewed, now - _PATH_SECONDS)
        oldest = max(moment for moment in moments if moment <= now)
        if renews_paths and any(paths.issued(kept) < oldest for kept in known.values()):
            known = {}
        connected = []
        for webhook in webhooks:
            route = paths.route_of(webhook["name"], mutating=watch is self._caches.mutating)
            kept = known.get(webhook["name"], "")
            config = webhook["clientConfig"] | {"caBundle": bundle}
            if "service" in config:
                own_path = kept if kept.endswith(f"/{route}") else f"{prefix}/{route}"
                config["service"] = config["service"] | {"path": own_path}
            connected.append(webhook | {"clientConfig": config})
        if connected != live.webhooks:
            operations = [*operations, add("/webhooks", connected)]
        # With a cache that is behind, we would undo the other replica's newer bundle.
        return bool(operations) and await self._certificates.is_current() and await self._patch(watch, live, operations)

    async def _patch(self, watch: Watch[WholeWebhooks], live: WholeWebhooks, operations: list[Object]) -> bool:
        WRITES.labels("WebhookConfiguration", "patch").inc()
        version = live.metadata.resource_version
        answer = await self._api.patch(path(watch.plural, names.SERVICE), version, operations)
        # Some clusters rewrite what they are sent, and then the patch changes nothing.
        is_changed = msgspec.json.decode(answer, type=Labelled).metadata.resource_version != version
        return is_changed and await until(lambda: watch.one is not live, 1)


def _released(live: WholeWebhooks) -> list[Object] | None:
    """The managedFields, if they have to change so that no other apply owns what the service writes."""
    managers, is_changed = msgspec.json.decode(live.metadata.managed_fields), False
    for manager in managers:
        if manager.get("manager") != names.FIELD_MANAGER and manager.get("operation") == "Apply":
            fields = manager.get("fieldsV1", {})
            annotations = fields.get("f:metadata", {}).get("f:annotations", {})
            taken = [
                fields.pop("f:webhooks", None),
                *(annotations.pop(f"f:{key}", None) for key in stored_policy.reference("")),
            ]
            is_changed = is_changed or any(value is not None for value in taken)
    return managers if is_changed else None
