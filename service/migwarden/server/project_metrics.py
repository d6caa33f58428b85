"""What each namespace is granted, uses and has borrowed. A series at 0 is left out."""

import json
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from http import HTTPStatus

from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import Receive, Scope, Send

from migwarden import names
from migwarden.admission import caps
from migwarden.admission.tally import Tally
from migwarden.cluster.caches import Caches
from migwarden.cluster.policies import Policies
from migwarden.cluster.watch import gently
from migwarden.gpus import amounts
from migwarden.gpus.kinds import Amounts, Kind
from migwarden.ledger.ledger import Ledger
from migwarden.policy.effective import Effective
from migwarden.server.scrapers import Scrapers

_STATES = {
    "granted": "that the policy grants the namespace now",
    "used": "that the namespace holds on nodes, without borrowed ones",
    "borrowed": "that the namespace has borrowed, and holds on nodes",
}
_HELP = {
    f"{names.PROJECT_METRIC_PREFIX}_{unit}_{state}": f"{noun} {words}."
    for unit, noun in (("gpus", "GPUs"), ("slices", "MIG compute slices"))
    for state, words in _STATES.items()
}
_REFUSALS = {
    HTTPStatus.UNAUTHORIZED: "These metrics need a bearer token that Kubernetes knows.",
    HTTPStatus.FORBIDDEN: "These metrics need the permission to get the nonResourceURL /metrics.",
}


class ProjectMetrics:
    """It writes the text itself, a little at a time. prometheus_client would hold up reviews for a second."""

    def __init__(self, scrapers: Scrapers, caches: Caches, ledger: Ledger, policies: Policies) -> None:
        self._scrapers, self._caches, self._ledger, self._policies = scrapers, caches, ledger, policies

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        address = request.client.host if request.client else ""
        status = await self._scrapers.status_for(request.headers.get("authorization", ""), address)
        ledger = self._ledger
        if status is not HTTPStatus.OK:
            response = PlainTextResponse(_REFUSALS.get(status, "Try again later."), status)
        elif ledger.has_listed and ledger.pods.live and ledger.claims.live:
            response = PlainTextResponse(await self._text(), media_type="text/plain; version=0.0.4")
        else:
            # A gap shows in a report, and an old count would not.
            response = PlainTextResponse("This replica has lost its watch on pods.", HTTPStatus.SERVICE_UNAVAILABLE)
        await response(scope, receive, send)

    async def _text(self) -> str:
        resolver, now, namespaces = self._policies.in_force, datetime.now(UTC), self._caches.namespaces
        families = {name: [f"# HELP {name} {words}", f"# TYPE {name} gauge"] for name, words in _HELP.items()}
        count = 0
        async for name, namespace in gently(namespaces.items.get("", {}).items()):
            samples = list(_samples(name, resolver.namespace(name, namespace.metadata.labels), self._ledger.tally, now))
            count += bool(samples)
            for family, labels, value in samples:
                families[family].append(f"{family}{{{labels}}} {value}")
        # A cluster has no name, and this namespace lasts as long as it does.
        first = namespaces.get("kube-system")
        own = [
            f"# HELP {names.PROJECTS_METRIC} Namespaces that are granted GPUs or hold any.",
            f"# TYPE {names.PROJECTS_METRIC} gauge",
            f"{names.PROJECTS_METRIC}{{cluster_uid={json.dumps(first.metadata.uid if first else '')}}} {count}",
        ]
        return "".join(f"{line}\n" for lines in (own, *families.values()) for line in lines)


def _samples(name: str, effective: Effective | None, tally: Tally, now: datetime) -> Iterator[tuple[str, str, int]]:
    used, borrowed = Counter[Kind](), Counter[Kind]()
    for holder in tally.holders(name):
        if not tally.is_pending(holder):
            (borrowed if effective and caps.is_borrowing(holder, effective) else used).update(holder.gpus)
    grant = (effective and effective.grant_at(now)) or {}
    # Kubernetes' names are ASCII, in which JSON and Prometheus quote alike.
    about = f"project={json.dumps(name)},department={json.dumps((effective and effective.department) or '')}"
    states: dict[str, Amounts] = {"granted": grant, "used": used, "borrowed": borrowed}
    for state, amount in states.items():
        for kind, count in amounts.promised(amount).items():
            if count > 0:
                yield f"{names.PROJECT_METRIC_PREFIX}_gpus_{state}", f"{about},resource={json.dumps(str(kind))}", count
        if (slices := amounts.total_slices(amount)) > 0:
            yield f"{names.PROJECT_METRIC_PREFIX}_slices_{state}", about, slices
