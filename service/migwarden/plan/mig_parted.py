"""A plan as the ConfigMap of the GPU Operator's MIG manager."""

import hashlib
import json
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import yaml

from migwarden.errors import printable
from migwarden.plan import layouts
from migwarden.plan.fleet import CONFIG_LABEL
from migwarden.plan.layouts import Devices
from migwarden.plan.planner import Plan, PlannedNode
from migwarden.render.formats.yaml_text import as_yaml

NAME = "migwarden-mig-parted"
KEY = "config.yaml"
_ALL_WHOLE = "all-disabled"


@dataclass(frozen=True)
class Manager:
    """The MIG manager as it is set up today."""

    namespace: str = "gpu-operator"
    cluster_policy: str = "cluster-policy"
    configs: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class MigParted:
    manager: Manager
    # The content of config.yaml.
    config: str
    # The value of the label nvidia.com/mig.config, by node.
    labels: dict[str, str]
    warnings: list[str]


def of(plan: Plan, manager: Manager) -> MigParted:
    """It also has the configurations of the nodes that stay, since the MIG manager applies them at each start."""
    configs: dict[str, Any] = {_ALL_WHOLE: [{"devices": "all", "mig-enabled": False}]}
    labels, lacking = {}, defaultdict(list)
    for each in plan.nodes:
        name, entries = _config(each.cards)
        kept = each.node.config
        labels[each.node.name] = name if each.changed else kept or name
        if each.changed or kept == name:
            configs.setdefault(name, entries)
        elif kept in manager.configs:
            configs.setdefault(kept, manager.configs[kept])
        elif kept and kept not in configs:
            lacking[kept].append(each.node.name)
    warnings = [
        f"Add the configuration {name} to this ConfigMap before you apply it. It was not found, and {len(nodes)} of "
        f"the nodes keep it, such as {nodes[0]}."
        for name, nodes in lacking.items()
        if name not in configs
    ]
    text = yaml.safe_dump(
        {"version": "v1", "mig-configs": configs}, sort_keys=False, default_flow_style=None, width=120
    )
    return MigParted(manager, text, labels, warnings)


def _config(cards: tuple[Devices, ...]) -> tuple[str, list[dict[str, Any]]]:
    """The name is a hash, because the MIG manager acts only on a change of name."""
    entries: list[dict[str, Any]] = []
    for layout in dict.fromkeys(cards):
        own = {"devices": [index for index, card in enumerate(cards) if card == layout]}
        counts = {layouts.name_of(kind): count for kind, count in layout}
        entries.append(
            own | ({"mig-enabled": False} if layout == layouts.WHOLE else {"mig-enabled": True, "mig-devices": counts})
        )
    digest = hashlib.sha256(json.dumps(entries).encode()).hexdigest()[:10]
    return _ALL_WHOLE if set(cards) <= {layouts.WHOLE} else f"migwarden-{digest}", entries


def as_manifest(plan: Plan, parted: MigParted) -> str:
    metadata = {"name": NAME, "namespace": parted.manager.namespace}
    config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {KEY: parted.config}}
    steps = [*parted.warnings, *_steps([each for each in plan.nodes if each.changed], parted)]
    return "".join(f"# {printable(line)}\n" for line in steps) + as_yaml([config_map])


def _steps(changed: list[PlannedNode], parted: MigParted) -> Iterator[str]:
    patch = json.dumps({"spec": {"migManager": {"config": {"name": NAME}}}})
    yield "Apply this file. Then, once, give it to the MIG manager:"
    yield "  " + shlex.join(
        ["kubectl", "patch", "clusterpolicy", parted.manager.cluster_policy, "--type=merge", "-p", patch]
    )
    yield "Then change the nodes:" if changed else "No node changes."
    for each in changed:
        name = shlex.quote(each.node.name)
        if each.running:
            yield f"  kubectl drain {name} --ignore-daemonsets"
        yield f"  kubectl label node {name} {CONFIG_LABEL}={parted.labels[each.node.name]} --overwrite"
    if cordoned := [each.node.name for each in changed if each.running or each.node.is_cordoned]:
        yield f"Once their label {CONFIG_LABEL}.state says success:"
        yield f"  kubectl uncordon {shlex.join(cordoned)}"
