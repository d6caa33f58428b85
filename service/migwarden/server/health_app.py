"""The plain HTTP routes: probes and metrics."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from fastapi import FastAPI
from fastapi.responses import PlainTextResponse, Response
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from migwarden import __version__
from migwarden.admission import caps
from migwarden.cluster.caches import Caches
from migwarden.cluster.policies import Policies
from migwarden.gpus import amounts
from migwarden.gpus.amounts import SLICES
from migwarden.gpus.kinds import Kind
from migwarden.ledger.ledger import Ledger
from migwarden.policy.effective import Effective
from migwarden.server.certificates import Certificates


@dataclass(eq=False)
class Health(Collector):
    caches: Caches
    certificates: Certificates
    policies: Policies | None = None
    ledger: Ledger | None = None
    # What the replica is busy with, until it serves and once it stops.
    phase: str | None = "starting"

    @property
    def obstacle(self) -> str | None:
        """Why this replica is not ready."""
        behind = self.caches.behind
        return f"behind on {', '.join(behind)}" if behind else self.phase

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield GaugeMetricFamily("migwarden_ready", "Whether this replica is ready.", value=self.obstacle is None)
        ages = {(watch.plural,): watch.age for watch in self.caches.all}
        if ledger := self.ledger:
            ages |= {
                ("gpu-pods",): ledger.pods.age,
                ("resourceclaims",): ledger.claims.age,
                ("ledger",): ledger.store.watch.age,
            }
        yield _gauge("cache_age_seconds", "Time since a cache was last known to be current.", ["kind"], ages)
        if serving := self.certificates.serving:
            expiry: dict[tuple[str, ...], float] = {(): serving.expires.timestamp()}
            yield _gauge("certificate_expiry_timestamp_seconds", "When the serving certificate expires.", [], expiry)
        if self.policies:
            info = {(__version__, self.policies.digest): 1}
            yield _gauge("info", "The release, and the policy in force.", ["version", "policy"], info)
        if self.policies and ledger:
            yield from self._gpus(self.policies, ledger)
            reserved = {(): len(ledger.store.book.reservations) if ledger.store.book else 0}
            yield _gauge("ledger_reservations", "Pods that were admitted, and have not been seen yet.", [], reserved)
            lost = {(): ledger.store.book is None or bool(ledger.store.book.loss)}
            yield _gauge("ledger_lost", "Whether GPU pods are refused because the ledger is being rebuilt.", [], lost)

    def _gpus(self, policies: Policies, ledger: Ledger) -> Iterator[GaugeMetricFamily]:
        """Summed over namespaces, so that the policy bounds the labels."""
        granted, used, borrowed = Counter[Kind](), Counter[Kind](), Counter[Kind]()
        now, tally, resolver, slices = datetime.now(UTC), ledger.tally, policies.in_force, 0
        # Reviews wait for this, so all the namespaces of a tier are added up at once.
        alike: dict[int, tuple[Effective, list[str]]] = {}
        for name, namespace in self.caches.namespaces.items.get("", {}).items():
            if (effective := resolver.namespace(name, namespace.metadata.labels)) and not effective.observe:
                alike.setdefault(id(effective), (effective, []))[1].append(name)
        for effective, members in alike.values():
            grant = effective.grant_at(now) or {}
            slices += amounts.total_slices(grant) * len(members)
            for kind, count in amounts.promised(grant).items():
                granted[kind] += count * len(members)
            # The first has each series exist, even at 0.
            for name in (members[0], *filter(tally.holders, members[1:])):
                in_use = caps.against_grant(name, effective, tally)
                used.update({kind: in_use.get(kind, 0) for kind in grant if kind != SLICES})
                in_use = tally.in_namespace(name, borrowers=True)
                borrowed.update({kind: in_use.get(kind, 0) for kind in effective.borrow or () if kind != SLICES})
        for word, text, counts, in_slices in (
            ("granted", "{} that the policy grants now.", granted, slices),
            ("used", "Granted {} that pods hold.", used, amounts.measure(used, SLICES)),
            ("borrowed", "{} that pods have borrowed.", borrowed, amounts.measure(borrowed, SLICES)),
        ):
            by_resource = {(kind.resource,): count for kind, count in counts.items()}
            yield _gauge(f"gpus_{word}", text.format("GPUs"), ["resource"], by_resource)
            yield _gauge(f"slices_{word}", text.format("MIG compute slices"), [], {(): in_slices})


def _gauge(name: str, text: str, labels: list[str], samples: Mapping[Any, float]) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(f"migwarden_{name}", text, labels=labels)
    for values, value in samples.items():
        gauge.add_metric(values, value)
    return gauge


def health_app(health: Health) -> FastAPI:
    REGISTRY.register(health)
    app = FastAPI(openapi_url=None)

    @app.get("/livez")
    async def live() -> Response:
        return PlainTextResponse("ok")

    @app.get("/readyz")
    async def ready() -> Response:
        obstacle = health.obstacle
        return PlainTextResponse(obstacle or "ok", 503 if obstacle else 200)

    @app.get("/metrics")
    async def metrics() -> Response:
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    return app
