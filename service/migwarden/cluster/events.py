"""Events, which tell a namespace's people what the service did there."""

from datetime import UTC, datetime
from http import HTTPStatus

import msgspec

from migwarden import names, telemetry
from migwarden.cluster.api import Api, ClusterError, path
from migwarden.kube.meta import Owner

_LONGEST_MESSAGE = 1024


async def record(
    api: Api, about: dict[str, str], reason: str, message: str, owner: Owner | None = None, *, once: bool = False
) -> None:
    """`about` is an object reference. An Event that cannot be stored is only logged.

    With `once`, the object gets one such Event, however many replicas record it.
    """
    # Kubernetes keeps the Events of objects that are in no namespace in this one.
    namespace = about.get("namespace", "default")
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    event = {
        "metadata": {"name": f"{names.SERVICE}-{reason.lower()}-{about['uid']}"}
        if once
        else {"generateName": f"{names.SERVICE}-"},
        "involvedObject": {"apiVersion": "v1", **about},
        "related": owner and msgspec.to_builtins(owner) | {"namespace": namespace},
        "type": "Warning",
        "reason": reason,
        "message": message[:_LONGEST_MESSAGE],
        "source": {"component": names.SERVICE},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    try:
        await api.create(path("events", namespace=namespace), event)
    except ClusterError as error:
        if error.status != HTTPStatus.CONFLICT:
            telemetry.failed("event", error, namespace=namespace)
