"""Recent denials, one for each workload, from the Events that the service and Kubernetes' controllers write."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from typing import NamedTuple

from migwarden.admission import server_refusals
from migwarden.admission.facts import Facts
from migwarden.cluster.api import Api, ClusterError, path
from migwarden.cluster.snapshot import Snapshot
from migwarden.kube.meta import Owner
from migwarden.kube.objects import Event, Owned
from migwarden.kube.violation import Violation
from migwarden.policy.resolver import Resolver

_OF_THE_SERVICE = ("PodDenied", "ClaimDenied", "WorkloadDenied")
# Of Kubernetes' workload controllers, of a Deployment whose ReplicaSet is refused, and of a pod whose claim is.
_OF_CONTROLLERS = ("FailedCreate", "ReplicaSetCreateError", "FailedResourceClaimCreation")
# Each list of Events reads them all from etcd, and a selector has no "or". So one list leaves out the commonest.
_COMMONEST = ("BackOff", "Failed", "FailedMount", "FailedScheduling", "Unhealthy")
_SELECTOR = {"fieldSelector": ",".join(("type=Warning", *(f"reason!={reason}" for reason in _COMMONEST)))}

# The kinds that another workload makes, with their plurals.
_MADE = {("apps/v1", "ReplicaSet"): "replicasets", ("batch/v1", "Job"): "jobs"}
# How a Deployment names its ReplicaSets, and a CronJob its Jobs: by the minute for which each was scheduled.
_OF_DEPLOYMENT = re.compile(r"(.+)-[4-9bcdf]{7,10}")
_OF_CRON_JOB = re.compile(r"(.+)-(\d{8})")
_LATEST_START = timedelta(days=31)
_MOST_READS_AT_ONCE = 8


@dataclass(frozen=True)
class Denial:
    # Of the latest refusal, as the violations are.
    time: datetime
    namespace: str
    # The workload, or a pod or claim that has no owner.
    kind: str
    name: str
    count: int
    violations: list[Violation]


class _Object(NamedTuple):
    namespace: str
    api_version: str
    kind: str
    name: str

    @classmethod
    def of(cls, namespace: str, reference: Owner) -> "_Object":
        return cls(namespace, reference.api_version, reference.kind, reference.name)


async def recent(api: Api, resolver: Resolver, seen: Snapshot) -> list[Denial] | None:
    """In the namespaces of the snapshot, newest first. None if RBAC forbids reading their Events.

    Kubernetes keeps Events for an hour unless it is set otherwise.
    """
    try:
        warnings, _ = await api.list(path("events", namespace=seen.only or ""), Event, _SELECTOR)
    except ClusterError as error:
        if error.status != HTTPStatus.FORBIDDEN:
            raise
        return None
    creators: dict[_Object, list[Event]] = defaultdict(list)
    for event in filter(is_refusal, warnings):
        creators[_Object.of(event.metadata.namespace, creator_of(event))].append(event)
    reading = asyncio.Semaphore(_MOST_READS_AT_ONCE)
    owners = await asyncio.gather(*(_workload(api, creator, seen.taken, reading) for creator in creators))
    workloads: dict[_Object, list[Event]] = defaultdict(list)
    for owner, events in zip(owners, creators.values(), strict=True):
        workloads[owner] += events
    denials = (_denial(workload, events, resolver, seen) for workload, events in workloads.items())
    return sorted(denials, key=lambda denial: denial.time, reverse=True)


async def _workload(api: Api, creator: _Object, now: datetime, reading: asyncio.Semaphore) -> _Object:
    """The Deployment of a ReplicaSet, or the CronJob or other owner of a Job."""
    if (plural := _MADE.get((creator.api_version, creator.kind))) is None:
        return creator
    try:
        async with reading:
            found = await api.get(path(plural, creator.name, creator.namespace), Owned)
    except ClusterError as error:
        if error.status != HTTPStatus.FORBIDDEN:
            raise
        found = None
    if found is None:
        return _by_name(creator, now)
    owner = found.metadata.owner
    return _Object.of(creator.namespace, owner) if owner else creator


def _by_name(creator: _Object, now: datetime) -> _Object:
    """Events outlive the Jobs that a CronJob replaces, and a user may be let read nothing but Events."""
    if creator.kind == "ReplicaSet" and (made := _OF_DEPLOYMENT.fullmatch(creator.name)):
        return creator._replace(kind="Deployment", name=made[1])
    made = _OF_CRON_JOB.fullmatch(creator.name) if creator.kind == "Job" else None
    # A Job that somebody named after a date has eight digits too.
    if made and abs(now - datetime.fromtimestamp(int(made[2]) * 60, UTC)) < _LATEST_START:
        return creator._replace(kind="CronJob", name=made[1])
    return creator


def is_refusal(event: Event) -> bool:
    return event.reason in (*_OF_THE_SERVICE, *_OF_CONTROLLERS)


def creator_of(refusal: Event) -> Owner:
    """What tried to create the object, or else that object itself."""
    return (refusal.reason in _OF_THE_SERVICE and refusal.related) or refusal.involved_object


def latest_of(refusals: Iterable[Event], now: datetime) -> Event:
    # Times are in whole seconds. Within one, the controller's Event is the later.
    return max(refusals, key=lambda event: (event.last_seen or now, event.reason in _OF_CONTROLLERS))


def violations_in(refusal: Event, resolver: Resolver, facts: Facts) -> list[Violation]:
    read = server_refusals.of_our_webhook if refusal.reason in _OF_THE_SERVICE else server_refusals.explained
    return read(refusal.message, resolver, facts)


def _denial(workload: _Object, events: list[Event], resolver: Resolver, seen: Snapshot) -> Denial:
    latest, name = latest_of(events, seen.taken), workload.namespace
    quotas, limit_ranges = seen.quotas.get(name, ()), seen.limit_ranges.get(name, ())
    facts = Facts(name, seen.labels(name), quotas, limit_ranges, seen.classes, None, seen.taken)
    violations = violations_in(latest, resolver, facts)
    # The service and the controller each record the same refusal.
    count = max(_times(events, _OF_THE_SERVICE), _times(events, _OF_CONTROLLERS))
    return Denial(latest.last_seen or seen.taken, name, workload.kind, workload.name, count, violations)


def _times(events: Iterable[Event], reasons: tuple[str, ...]) -> int:
    return sum(event.times for event in events if event.reason in reasons)
