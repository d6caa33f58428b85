"""A first policy, in observe mode: a starter, or one drafted from a cluster's namespaces and quotas."""

import itertools
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import Any

import yaml

from migwarden import names
from migwarden.cluster.snapshot import Snapshot
from migwarden.errors import UserError
from migwarden.gpus import claims, holdings, kinds
from migwarden.kube import dra, quantity, totals
from migwarden.policy import system_namespaces, values
from migwarden.reports.node_software import exceptions

_HEAD = """\
# A migwarden policy. `migwarden validate` checks it, and `migwarden schema` describes every key to an editor.
version: 1

cluster:
  # Nothing is created, changed or refused; what would be is warned about.
  # Set mode: enforce on projects and tiers one by one, and here last, once `migwarden audit` shows no pod at risk.
  mode: observe
  gpus: {} # no GPU without a grant
"""

STARTER = f"""{_HEAD}\
  gpuClass: {{name: gpu-workload, priority: 700000}}
  # contact: "#gpu-platform" # whom denials tell people to ask

# A namespace that is not a project takes its tier from its `tier` label.
tiers:
  serving:
    priority: 800000
    limitRange: {{default: {{memory: 1Gi}}, defaultRequest: {{cpu: 200m, memory: 1Gi}}}}
    quota: {{requests.cpu: 32, requests.memory: 128Gi, pods: 100}}
  research:
    priority: 400000
    preempts: false
    limitRange: {{default: {{memory: 2Gi}}, defaultRequest: {{cpu: 500m, memory: 2Gi}}}}
    quota: {{requests.cpu: 64, requests.memory: 256Gi, pods: 100}}

# A project is one namespace. `migwarden usage` shows the profiles that your nodes have.
projects:
  example:
    tier: research
    gpus: {{1g.10gb: 2}}
"""

_READS = ("resourcequotas", "limitranges", "pods", "priorityclasses", "resourceclaims")
_LARGEST_GRANT = 1_000_000
# At 0, the priority of a pod without a class, so that the draft puts nobody ahead.
_FALLBACK = {
    "description": "Namespaces that are not projects",
    "priority": 0,
    "limitRange": {"default": {"memory": "512Mi"}, "defaultRequest": {"cpu": "100m", "memory": "256Mi"}},
    "quota": {"requests.cpu": 8, "requests.memory": "32Gi", "limits.memory": "64Gi", "pods": 50},
}
_EXISTING = {"description": "Projects that had no tier", "priority": 0}


def from_cluster(snapshot: Snapshot) -> tuple[str, list[str]]:
    """The policy's text, and notes on what it leaves out, which are in it as comments too."""
    if not snapshot.sees("namespaces"):
        raise UserError("You may not read namespaces, so there is nothing to draft projects from.")
    notes = [
        f"You may not read {plural}, so the draft lacks what they say."
        for plural in _READS
        if not snapshot.sees(plural)
    ]
    fallback, existing = (_free_tier_name(snapshot, name) for name in ("fallback", "existing"))
    tiers: dict[str, Any] = {fallback: _FALLBACK}
    projects: dict[str, Any] = {}
    lifted: list[dict[str, Any]] = []
    for name, namespace in sorted(snapshot.namespaces.items()):
        if name in names.ALWAYS_EXCLUDED or namespace.metadata.deletion_timestamp:
            continue
        left_out: list[str] = []
        lifted += exceptions(snapshot, name, left_out) if name not in system_namespaces.NVIDIA else ()
        if system_namespaces.is_system(name):
            if _in_use(snapshot, name):
                left_out.append("it is a system namespace and holds GPUs; make it a project to grant them.")
        else:
            tier = namespace.metadata.labels.get("tier", "")
            if live := snapshot.classes.get(names.tier_class(tier)):
                preempts = {"preempts": False} if live.preemption_policy == "Never" else {}
                tiers[tier] = {"priority": min(live.value, names.SERVICE_PRIORITY - 1), **preempts}
            else:
                # Without a tier of its own, it would get the fallback's limits.
                tier, tiers[existing] = existing, _EXISTING
            sections = {"tier": tier, **_quotas(snapshot, name, left_out)}
            sections["limitRange"] = _limit_range(snapshot, name, left_out)
            in_use = {pod.spec.priority_class_name for pod in snapshot.pods.get(name, ()) if pod.spec.priority > 0}
            sections["allowPriorityClasses"] = [] if live else sorted(in_use - {""})
            projects[name] = {key: value for key, value in sections.items() if value}
        notes += (f"{name}: {note}" for note in left_out)
    body = {"tiers": dict(sorted(tiers.items())), "projects": projects} | ({"exceptions": lifted} if lifted else {})
    text = yaml.dump(body, Dumper=yaml.CSafeDumper, default_flow_style=None, sort_keys=False, width=120)
    comments = "".join(f"# {note}\n" for note in notes)
    origin = "# Drafted from the cluster. Its own quotas and LimitRanges stay in force beside these."
    return f"{_HEAD}  defaultTier: {fallback}\n\n{origin}\n{comments}{text}", notes


def _free_tier_name(snapshot: Snapshot, wanted: str) -> str:
    """One that is on no namespace and no class, so that it takes over neither."""
    labels = {namespace.metadata.labels.get("tier") for namespace in snapshot.namespaces.values()}
    candidates = (f"{wanted}-{number}" if number > 1 else wanted for number in itertools.count(1))
    return next(name for name in candidates if name not in labels and names.tier_class(name) not in snapshot.classes)


def _fits(check: Callable[[str], object], key: str) -> bool:
    with suppress(ValueError):
        return bool(check(key))
    return False


def _hard(snapshot: Snapshot, namespace: str, notes: list[str]) -> Iterator[tuple[str, str]]:
    """Each amount of the namespace's quotas, the tightest last."""
    amounts: list[tuple[str, str]] = []
    for quota in snapshot.quotas.get(namespace, ()):
        if quota.spec.has_scopes:
            notes.append(f"the quota {quota.metadata.name} has scopes, and is left out.")
        else:
            amounts += quota.spec.hard.items()
    yield from sorted(sorted(amounts), key=lambda each: -quantity.parse(each[1]))


def _in_use(snapshot: Snapshot, namespace: str, listed: Collection[str] = ()) -> kinds.Amounts:
    """By pods and claims."""
    classes = claims.Classes(snapshot.device_classes, listed=listed)
    used = holdings.of_pods(snapshot.pods.get(namespace, ()), kinds.built_in_kind)
    for claim in snapshot.claims.get(namespace, ()):
        if (holder := claims.stored_holder(claim, classes)).is_claim:
            used.update(holder.gpus)
    return used


def _quotas(snapshot: Snapshot, namespace: str, notes: list[str]) -> dict[str, Any]:
    quota: dict[str, str | int] = {}
    grants: kinds.Amounts = {}
    devices: dict[str, int] = {}
    for key, amount in _hard(snapshot, namespace, notes):
        resource, whole = key.removeprefix("requests."), quantity.parse(amount) // quantity.ONE
        if (kind := kinds.built_in_kind(resource)) and key == kind.quota_key and _fits(kinds.parse, resource):
            grants[kind] = min(whole, _LARGEST_GRANT)
        elif key.endswith(dra.QUOTA_SUFFIX):
            devices[key.removesuffix(dra.QUOTA_SUFFIX)] = min(whole, _LARGEST_GRANT)
        elif _fits(values.quota_key, key) and not kinds.built_in_kind(resource.removeprefix("limits.")):
            quota[key] = int(amount) if amount.isdigit() else amount
        else:
            notes.append(f"the quota key {key} is left out: Kubernetes ignores it, or a policy cannot hold it.")
    # Once `gpus` is set nothing else is allowed, so what runs today without a quota needs a grant too.
    for kind, count in _in_use(snapshot, namespace, devices).items():
        if kind.device_class and kind.device_class not in devices:
            devices[kind.device_class] = count
            notes.append(
                f"claims for {kind.device_class} pin no profile, so the {count} in use are under deviceClasses."
            )
        elif count > grants.get(kind, count) and namespace in snapshot.claims:
            notes.append(f"its quota of {grants[kind]} x {kind} leaves out claims, so its grant is the {count} in use.")
            grants[kind] = count
        elif kind not in grants and _fits(kinds.parse, kind.resource):
            grants[kind] = count
            notes.append(f"no quota counts {kind}, so its grant is the {count} in use.")
    short = {kind.short_name: count for kind, count in sorted(grants.items())}
    return {"gpus": short, "deviceClasses": devices, "quota": dict(sorted(quota.items()))}


def _limit_range(snapshot: Snapshot, namespace: str, notes: list[str]) -> dict[str, dict[str, str]]:
    items = [item for limit_range in snapshot.limit_ranges.get(namespace, ()) for item in limit_range.spec.limits or ()]
    of_containers = [item for item in items if item.type == "Container"]
    if len(of_containers) != 1:
        notes += ["its LimitRanges are left out: a policy holds one, for containers."] if items else []
        return {}
    (item,) = of_containers
    sections = {"default": item.default, "defaultRequest": item.default_request, "min": item.min, "max": item.max}
    kept = {name: {key: own[key] for key in totals.COMPUTE if key in own} for name, own in sections.items()}
    if len(items) > 1 or item.max_limit_request_ratio or kept != sections:
        notes.append("of its LimitRanges, only containers' bounds and defaults for CPU, memory and storage are kept.")
    return {name: amounts for name, amounts in kept.items() if amounts}
