"""What the service tells a namespace's own users, and how they ask.

A question is the dry run of a ConfigMap with a label. So the API server checks who asks, and nothing is stored. The
answer comes as a denial, since a quota or another webhook could refuse a ConfigMap that we had let pass.
"""

from collections.abc import Sequence
from typing import Any

import msgspec

from migwarden import names
from migwarden.admission.caps import CapKey
from migwarden.cluster.api import Api, ClusterError, path
from migwarden.errors import UserError, printable
from migwarden.policy import excerpt
from migwarden.policy.resolver import Resolver

# The reason of the cause that holds the answer.
ANSWER = "MigwardenAnswer"


class Bound(msgspec.Struct):
    """One entry of a cap. `perUser` is that of who asks, and `gpuLimit` is used by the whole department."""

    cap: CapKey
    resource: str
    limit: int
    used: int


class Supply(msgspec.Struct):
    """Of one kind of GPU, on some nodes together."""

    present: int = 0
    free: int = 0
    borrowed: int = 0


class Offer(msgspec.Struct):
    resource: str
    # How many more the caps leave for who asks. None if nothing caps them.
    room: int | None
    room_to_borrow: int
    # On the nodes of the namespace's pools.
    supply: Supply


class Wait(msgspec.Struct):
    """For a pod without a node. Only the nodes that its selectors and tolerations allow are counted."""

    needs: dict[str, int]
    supply: dict[str, Supply]
    # Those that have what it needs; that are not cordoned either; and that have it free too.
    nodes_offering: int = 0
    nodes_open: int = 0
    nodes_free: int = 0


class Answer(msgspec.Struct):
    user: str
    labels: dict[str, str]
    digest: str
    policy: dict[str, Any]
    bounds: list[Bound]
    offers: list[Offer]
    # By the pod's UID.
    waits: dict[str, Wait]


class NoAnswerError(UserError):
    """The cluster was reached."""


async def ask(api: Api, namespace: str) -> Answer:
    """Raises NoAnswerError, or ClusterError if the cluster cannot be reached."""
    metadata = {"generateName": f"{names.SERVICE}-question-", "labels": {names.QUESTION_LABEL: "true"}}
    question = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
    try:
        await api.dry_run(path("configmaps", namespace=namespace), question)
        why = "It is down, it is not deployed, or its policy excludes this namespace."
    except ClusterError as error:
        if ANSWER in error.causes:
            return api.decoded(error.causes[ANSWER].encode(), Answer)
        if not error.said:
            raise
        why = f"Asking takes the role `edit` there. {error}"
    raise NoAnswerError(printable(f'The migwarden service did not answer for the namespace "{namespace}". {why}'))


def resolver_of(answers: Sequence[Answer]) -> Resolver:
    """It holds for the namespaces that were asked about."""
    try:
        resolver = Resolver(excerpt.joined(answer.policy for answer in answers))
    except ValueError:
        raise UserError(
            "This migwarden cannot read the cluster's policy. Install the version that runs there."
        ) from None
    resolver.digest = answers[0].digest
    return resolver
