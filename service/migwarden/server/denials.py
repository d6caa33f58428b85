"""Put denials on record: a log line and a count for each, and an Event for as many as is reasonable."""

import asyncio
from collections.abc import Sequence
from typing import Any

from prometheus_client import Counter

from migwarden import telemetry
from migwarden.cluster import events
from migwarden.cluster.api import Api
from migwarden.cluster.rate import Allowance
from migwarden.controller.gate import Gate
from migwarden.kube.violation import Violation
from migwarden.server.protocol import Request

_VIOLATIONS = Counter("migwarden_violations", "Rules that pods broke, by code.", ["code", "mode"])


class Denials:
    def __init__(self, api: Api, gate: Gate) -> None:
        self._api, self._gate = api, gate
        self._allowance = Allowance(per_second=1, burst=25)
        self._sending: set[asyncio.Task[None]] = set()

    def record(self, request: Request[Any], violations: Sequence[Violation], *, enforced: bool) -> None:
        for violation in violations:
            _VIOLATIONS.labels(violation.code, "enforce" if enforced else "observe").inc()
        metadata, kind = request.object.metadata, request.kind
        noun = {"Pod": "Pod", "ResourceClaim": "Claim"}.get(kind.kind, "Workload")
        name, lines = metadata.name or metadata.generate_name, [str(violation) for violation in violations]
        telemetry.log(
            "info",
            "denied" if enforced else "would deny",
            namespace=request.namespace,
            **{noun.lower(): name},
            operation=request.operation,
            user=request.user,
            dryRun=request.dry_run,
            codes=[violation.code for violation in violations],
            violations=lines,
        )
        if enforced and not request.dry_run and self._allowance.take() and self._gate.is_open:
            about = {"kind": request.kind.kind, "name": name, "namespace": request.namespace}
            about |= {"apiVersion": f"{kind.group}/v1"} if kind.group else {}
            reason = f"{noun}Denied"
            # A controller tries again under a new name each time. Its owner is what those denials have in common.
            sending = asyncio.create_task(events.record(self._api, about, reason, "\n".join(lines), metadata.owner))
            self._sending.add(sending)
            sending.add_done_callback(self._sending.discard)
