"""Take a deploy's policy from its ConfigMap into force, and tell the deploy how that went.

1. Each replica loads the policy, and says so on its pod.
2. The controller creates the projects' namespaces. The policy's ConfigMap then says `Loaded`.
3. The deploy or the controller writes the PriorityClasses, LimitRanges and ResourceQuotas.
4. The webhook configurations are switched. Each replica follows, and says so on its pod.
5. The controller deletes what the policy no longer has. Both ConfigMaps of the deploy then say `Enforced`.

Each step is worked out anew from the caches, so any replica can take it, and an interrupted deploy leaves no trace.
"""

from http import HTTPStatus

from migwarden import names, telemetry
from migwarden.cluster.api import Api, ClusterError
from migwarden.cluster.caches import Caches
from migwarden.cluster.policies import Policies
from migwarden.controller.config_maps import ConfigMaps
from migwarden.controller.gate import Gate
from migwarden.controller.loop import Controller
from migwarden.controller.missing import MissingObjects
from migwarden.controller.repeat import on_every_change
from migwarden.server.answers import Answers
from migwarden.server.certificates import Certificates
from migwarden.server.configurations import Configurations

_REJECTIONS = (HTTPStatus.FORBIDDEN, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.UNPROCESSABLE_ENTITY)


class Rollout:
    def __init__(
        self, api: Api, caches: Caches, policies: Policies, gate: Gate, certificates: Certificates, config_map: str
    ) -> None:
        self._api, self._caches, self._policies, self._gate = api, caches, policies, gate
        self._certificates, self._config_map = certificates, config_map
        self.controller = Controller(api, caches, gate)
        self.configurations = Configurations(api, caches, certificates)
        self._config_maps, self._missing = ConfigMaps(api, caches, policies), MissingObjects(caches)
        self._answers = Answers(api, caches, policies, gate, self.controller, self.configurations, self._missing)

    @property
    def is_prepared(self) -> bool:
        """What a deploy that only waits for the Deployment relies on, once this replica is ready."""
        self.controller.follow_gate()
        return self.configurations.are_released and not self.controller.lacks_namespaces

    async def speak_for_replica(self) -> None:
        await on_every_change("replica", [], self._annotate_own_pod, self._gate.listen)

    async def run(self) -> None:
        sources = (self.controller.progress, self._certificates, self._missing)
        await on_every_change(
            "deploy",
            [self._caches.device_classes],
            self._step,
            self._gate.listen,
            *(own.listeners.append for own in sources),
        )

    async def _annotate_own_pod(self) -> bool:
        if wanted := self._policies.wanted:
            await self.configurations.prepare(wanted)
        await self._answers.about_replica(wanted)
        return True

    async def _step(self) -> bool:
        gate = self._gate
        if not self._certificates.bundle:
            return False
        if not gate.is_open:
            if not gate.is_addressed:
                await self.configurations.keep_connected()
            return False
        await self.configurations.release()
        if deploy := self._policies.deploy:
            await self._config_maps.void_earlier_deploys(deploy)
        self.controller.follow_gate()
        rejection = ""
        try:
            await self._write_webhooks()
        except ClusterError as error:
            if error.status not in _REJECTIONS:
                raise
            telemetry.failed("deploy", error)
            rejection = f"the service cannot switch to this policy. {error}"
        deploy, stored = self._policies.deploy, self._caches.config_map(self._config_map)
        if deploy is None or stored is None:
            return True
        outcome = self._answers.outcome(deploy, stored, rejection)
        if outcome == names.ENFORCED:
            await self._config_maps.delete_old_policies()
        if outcome:
            await self._answers.about_deploy(deploy, stored, outcome)
        return outcome not in ("", names.LOADED) and not rejection

    async def _write_webhooks(self) -> None:
        policies, gate, progress = self._policies, self._gate, self.controller.progress
        goal, wanted = gate.goal, policies.wanted
        if not self._caches.has_configurations or not gate.has_ready_replica:
            await self.configurations.keep_connected()
            return
        # A replica of another release may answer only on the paths that it knows.
        running = (pod for pod in gate.replicas if pod.status.phase == "Running")
        renews_paths = len({pod.release for pod in running}) == 1
        is_seen = goal is not None and progress.goal is goal and progress.is_seen
        if wanted and wanted is goal and wanted is not policies.in_force and is_seen and progress.is_written:
            await self._config_maps.keep_copy(wanted.digest, policies.wanted_packed)
            if gate.goal is wanted:
                await self.configurations.write(wanted, spare="", renews_paths=renews_paths)
        elif gate.renders_policy_in_force:
            in_force = policies.in_force
            await self._config_maps.keep_copy(policies.digest, policies.packed)
            if in_force is policies.in_force and not policies.is_behind:
                await self.configurations.write(in_force, spare=self._coming_digest(), renews_paths=renews_paths)
        else:
            await self.configurations.keep_connected()
        # Unless the configurations are about to get their first webhooks.
        if is_seen and (policies.digest or not progress.is_written):
            await self.configurations.answer()

    def _coming_digest(self) -> str:
        deploy = self._policies.deploy
        return deploy.digest if deploy and deploy.digest != self._policies.digest else ""
