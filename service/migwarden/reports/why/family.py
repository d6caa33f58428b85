"""One object of a namespace, and everything below it: what it owns, what those own, and so on down to pods."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import NamedTuple, TypeVar
from urllib.parse import quote

from migwarden import names
from migwarden.cluster.api import Api, ClusterError, path
from migwarden.cluster.discovery import Discovery
from migwarden.kube.meta import Owner
from migwarden.kube.objects import Event, Owned
from migwarden.kube.quotas import LimitRange, Quota
from migwarden.kube.statuses import DescribedPod, Workload
from migwarden.reports import denials

T = TypeVar("T")

_SHORT_NAMES = {
    "Pod": "po",
    "Deployment": "deploy",
    "ReplicaSet": "rs",
    "StatefulSet": "sts",
    "DaemonSet": "ds",
    "ReplicationController": "rc",
    "Job": "job",
    "CronJob": "cj",
}
_BUILT_IN_GROUPS = ("", "apps", "batch")
_MOST_OTHER_OWNERS = 200


class Key(NamedTuple):
    # "" for Kubernetes' own pods and workloads. Operators have kinds named Job too.
    group: str
    kind: str
    name: str

    @classmethod
    def of(cls, reference: Owner) -> "Key":
        group = reference.api_version.rpartition("/")[0]
        return cls("" if group in _BUILT_IN_GROUPS else group, reference.kind, reference.name)

    def __str__(self) -> str:
        return f"{self.kind.lower()}/{self.name}"


@dataclass
class Contents:
    """Of one namespace."""

    pods: dict[Key, DescribedPod] = field(default_factory=dict)
    workloads: dict[Key, Workload] = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)
    quotas: list[Quota] = field(default_factory=list)
    limit_ranges: list[LimitRange] = field(default_factory=list)
    # By owner. What is gone, or was refused, is here too if an Event names its owner.
    children: dict[Key, set[Key]] = field(default_factory=lambda: defaultdict(set))
    # The owners that the user may not read, so that their own owners are unknown.
    unseen: set[str] = field(default_factory=set)
    # What else the cluster calls operators' kinds.
    aliases: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))

    def stored(self, key: Key) -> DescribedPod | Workload | None:
        return self.pods.get(key) or self.workloads.get(key)

    def named(self, kind: str, name: str) -> Key | None:
        """`kind` as kubectl takes it, such as deploy, jobs or rayjobs.ray.io. A built-in kind comes first."""
        word, _, group = kind.lower().partition(".")
        known = {*self.pods, *self.workloads, *self.children, *(Key.of(own.involved_object) for own in self.events)}
        for key in sorted(key for key in known if key.name == name):
            groups = (key.group,) if key.group else _BUILT_IN_GROUPS
            # A version may stand before the group.
            is_in_group = not group or group in groups or group.partition(".")[2] in filter(None, groups)
            if is_in_group and word in _names(key.kind, *self.aliases[key.kind]):
                return key
        return None

    def below(self, top: Key) -> Iterator[Key]:
        """From `top` itself on. Of a CronJob's Jobs, only those that have not ended, or else the latest."""
        seen, due = set(), [top]
        while due:
            if (key := due.pop()) not in seen:
                seen.add(key)
                yield key
                children = sorted(self.children.get(key, ()))
                due += self._current(children) if key.kind == "CronJob" else children

    def _current(self, keys: list[Key]) -> list[Key]:
        jobs = {key: self.workloads[key] for key in keys if key in self.workloads}
        latest = sorted(jobs, key=lambda key: (str(jobs[key].metadata.creation_timestamp), key))[-1:]
        return [key for key, job in jobs.items() if not job.is_finished] or latest


def _names(kind: str, *aliases: str) -> set[str]:
    return {kind.lower(), f"{kind.lower()}s", _SHORT_NAMES.get(kind, ""), *aliases} - {""}


async def read(api: Api, namespace: str, kind: str) -> Contents:
    """`kind` is what was asked about. Raises ClusterError."""
    contents = Contents()

    async def listed(plural: str, of: type[T]) -> list[T]:
        return (await api.list(path(plural, namespace=namespace), of))[0]

    async def add(own: str) -> None:
        contents.workloads |= {
            Key("", own, each.metadata.name): each for each in await listed(f"{own.lower()}s", Workload)
        }

    built_in = next((own for own in _SHORT_NAMES if kind.lower() in _names(own)), None)
    (pods, contents.events, contents.quotas, contents.limit_ranges), _ = await asyncio.gather(
        asyncio.gather(
            listed("pods", DescribedPod),
            listed("events", Event),
            listed("resourcequotas", Quota),
            listed("limitranges", LimitRange),
        ),
        asyncio.gather(*map(add, () if built_in == "Pod" else _SHORT_NAMES.keys() - {"Pod"})),
    )
    contents.pods = {Key("", "Pod", pod.metadata.name): pod for pod in pods}
    owners = _link(contents)
    if built_in is None:
        await _add_other_owners(api, namespace, contents, owners)
    return contents


def _link(contents: Contents) -> list[Owner]:
    """Returns every reference to an owner."""
    stored: dict[Key, DescribedPod | Workload] = {**contents.pods, **contents.workloads}
    links = [(owner, key) for key, each in stored.items() for owner in each.metadata.owner_references]
    links += (
        (event.related, Key.of(event.involved_object))
        for event in contents.events
        if event.related and (denials.is_refusal(event) or event.reason == names.BORROWER_EVICTED)
    )
    for owner, key in links:
        # A namesake that was deleted has left these behind.
        if Key.of(owner) not in stored or owner.uid in ("", stored[Key.of(owner)].metadata.uid):
            contents.children[Key.of(owner)].add(key)
    for key, pod in contents.pods.items():
        for claim in (*pod.spec.resource_claims, *pod.status.resource_claim_statuses):
            if claim.resource_claim_name:
                contents.children[Key(names.DRA_GROUP, "ResourceClaim", claim.resource_claim_name)].add(key)
    return [owner for owner, _ in links]


async def _add_other_owners(api: Api, namespace: str, contents: Contents, owners: list[Owner]) -> None:
    """An operator's object may be owned by another in turn, as a RayCluster by a RayJob."""
    discovery, visited = Discovery(api), set[Key]()

    async def visit(owner: Owner) -> None:
        key = Key.of(owner)
        if not key.group or key in visited or len(visited) >= _MOST_OTHER_OWNERS:
            return
        visited.add(key)
        try:
            if (resource := await discovery.resource(owner.api_version, owner.kind)) is None:
                return
            contents.aliases[key.kind] |= {resource.name, *resource.short_names}
            found = await api.get(f"{resource.collection(namespace)}/{quote(key.name, safe='')}", Owned)
        except ClusterError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            contents.unseen.add(key.kind)
            return
        for above in found.metadata.owner_references if found else ():
            contents.children[Key.of(above)].add(key)
            await visit(above)

    await asyncio.gather(*map(visit, owners))
