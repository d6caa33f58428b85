"""One replica's life: sync, serve, drain."""

import asyncio
import contextlib
import math
import signal
from collections.abc import Collection, Coroutine
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from migwarden import __version__, names, telemetry
from migwarden.cluster.api import Api, ClusterError, connect
from migwarden.cluster.caches import Caches
from migwarden.cluster.lookups import Lookups
from migwarden.cluster.policies import Policies, settle_memory
from migwarden.cluster.watch import until
from migwarden.controller.admission_policy import AdmissionPolicy
from migwarden.controller.cleanup import Cleanup
from migwarden.controller.gate import Gate
from migwarden.controller.reclaiming import Reclaiming
from migwarden.errors import UserError
from migwarden.ledger.ledger import Ledger
from migwarden.policy.resolver import Resolver
from migwarden.server.admission_app import admission_app
from migwarden.server.certificates import Certificates
from migwarden.server.denials import Denials
from migwarden.server.gathering import Gatherer
from migwarden.server.handlers import Handlers
from migwarden.server.health_app import Health, health_app
from migwarden.server.listener import Listener
from migwarden.server.paths import Paths
from migwarden.server.project_metrics import ProjectMetrics
from migwarden.server.questions import Questions
from migwarden.server.rollout import Rollout
from migwarden.server.scrapers import Scrapers

# After SIGTERM, how long each connection that is in use gets to be told to close.
_DRAIN_SECONDS = 2
# A replica is better ready without its preparations than never.
_PREPARING_SECONDS = 30


@dataclass(frozen=True)
class Settings:
    # The name of the ConfigMap in which deploys name their policy.
    config_map: str
    # The policy to judge by while the cluster has none.
    fallback: Resolver | None
    # The name of this replica's pod. Outside one, it writes nothing but its certificate and the ledger.
    pod: str
    kubeconfig: Path | None
    context: str | None
    # Each a host and a port.
    webhook_address: tuple[str, int]
    health_address: tuple[str, int]


async def serve(settings: Settings) -> None:
    telemetry.capture_library_logs()
    try:
        async with connect(settings.kubeconfig, settings.context) as api, asyncio.TaskGroup() as tasks:
            await _Replica(api, tasks, settings).live()
    except* UserError as failures:
        raise failures.exceptions[0] from None


async def _minor_version(api: Api) -> int:
    """Only warnings depend on it, so the newest will do if the cluster does not say."""
    with contextlib.suppress(ClusterError):
        return await api.minor_version() or names.NEWEST_KUBERNETES
    return names.NEWEST_KUBERNETES


class _Replica:
    def __init__(self, api: Api, tasks: asyncio.TaskGroup, settings: Settings) -> None:
        self._api, self._tasks, self._settings = api, tasks, settings
        self._caches = Caches(api)
        self._certificates = Certificates(api, self._caches)
        self._health = Health(self._caches, self._certificates)
        self._gate: Gate | None = None
        self._admission: Listener | None = None
        self._readers: list[asyncio.Task[None]] = []
        self._writers: list[asyncio.Task[None]] = []

    async def live(self) -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        probes = Listener(health_app(self._health), *self._settings.health_address)
        self._tasks.create_task(probes.listen())
        self._start(self._readers, *(watch.run() for watch in self._caches.all))
        self._start(self._writers, self._get_ready())
        await stop.wait()
        await self._drain()
        probes.should_exit = True

    def _start(self, group: list[asyncio.Task[None]], *work: Coroutine[Any, Any, None]) -> None:
        group += map(self._tasks.create_task, work)

    async def _get_ready(self) -> None:
        api, caches = self._api, self._caches
        settings, certificates = self._settings, self._certificates
        await until(lambda: caches.live, math.inf)
        self._health.phase = "loading the policy"
        self._health.policies = policies = Policies(caches, settings.config_map, settings.fallback)
        self._gate = gate = Gate(caches, policies, settings.pod)
        await policies.refresh()
        rollout = Rollout(api, caches, policies, gate, certificates, settings.config_map)

        def listed_classes(name: str) -> Collection[str]:
            namespace = caches.namespaces.get(name)
            effective = policies.in_force.namespace(name, namespace.metadata.labels if namespace else {})
            return effective.device_classes if effective else ()

        ledger = Ledger(
            api, lambda: policies.in_force, lambda: names.LEDGER_ANNOTATION in caches.registered, listed_classes
        )
        self._health.ledger = ledger
        # The ledger outlasts the other writers, since reviews need it to the end.
        self._start(self._readers, policies.run(), ledger.run())
        self._start(self._writers, certificates.run(), rollout.speak_for_replica(), rollout.run())
        self._start(self._writers, rollout.controller.run(), Cleanup(api, caches, gate).run())
        self._start(
            self._writers, AdmissionPolicy(api, caches, gate).run(), Reclaiming(api, caches, gate, ledger).run()
        )
        await until(lambda: policies.can_judge, math.inf)
        self._health.phase = "waiting for a certificate"
        await until(lambda: certificates.serving, math.inf)
        self._health.phase = "counting GPU pods"
        await until(lambda: ledger.has_listed, math.inf)
        self._health.phase = "preparing namespaces and the webhook configurations"
        await until(lambda: rollout.is_prepared and ledger.store.book, _PREPARING_SECONDS)
        lookups = Lookups(api)
        gatherer = Gatherer(caches, lookups, ledger)
        handlers = Handlers(gatherer, ledger, policies, Denials(api, gate), await _minor_version(api))
        settle_memory()
        questions = Questions(gatherer, caches, lookups, ledger, policies)
        metrics = ProjectMetrics(Scrapers(api), caches, ledger, policies)
        app = admission_app(handlers, Paths(caches), gate, questions, metrics)
        # Bound only now, so that no review can reach a replica that is not ready.
        admission = Listener(app, *self._settings.webhook_address, self._certificates.listener_context)
        self._admission, self._serving = admission, self._tasks.create_task(admission.listen())
        self._health.phase = None
        telemetry.log("info", "ready", version=__version__, policy=policies.digest)

    async def _drain(self) -> None:
        self._health.phase = "stopping"
        if self._gate:
            self._gate.stopping = True
        for task in self._writers:
            task.cancel()
        if admission := self._admission:
            await until(lambda: admission.started, _DRAIN_SECONDS)
            admission.refuse_new_connections()
            await asyncio.sleep(_DRAIN_SECONDS)
            admission.should_exit = True
            await self._serving
        for task in self._readers:
            task.cancel()
