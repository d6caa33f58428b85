"""The policy as it is written. A field that is left out is inherited; one set to None is unset."""

import hashlib
import json
from datetime import date
from functools import cached_property
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.alias_generators import to_camel

from migwarden import __version__
from migwarden.policy import values

WorkloadType = Literal["interactive", "training", "distributed", "inference", "other"]
WORKLOAD_TYPES: tuple[str, ...] = get_args(WorkloadType)
RuleKey = Literal["cpu", "memory", "memoryLimit", "gpus", "profiles", "images", "labels", "runtime"]
RULE_KEYS: tuple[str, ...] = get_args(RuleKey)
# On one node.
MOST_CARDS = 16

Resources = dict[values.LimitResource, values.Quantity | None]
Grants = dict[values.AmountKey, values.CountOrAny]
Amount = dict[values.AmountKey, values.Count]
# `projects:` with nothing after it is an empty section.
_Section = BeforeValidator(lambda value: {} if value is None else value)
_ListSection = BeforeValidator(lambda value: [] if value is None else value)
Version = Annotated[Literal[1], BeforeValidator(lambda value: 1 if value in ("1", "1.0") else value)]


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, extra="forbid", frozen=True, use_attribute_docstrings=True
    )


class LimitRange(Model):
    """Limits for each container. Each map merges with wider scopes by resource."""

    default: Resources | None = None
    """The limit of a container that sets none."""
    default_request: Resources | None = None
    """The request of a container that sets neither request nor limit."""
    min: Resources | None = None
    max: Resources | None = None
    """Each resource here needs a default too."""


class GpuClass(Model):
    """The PriorityClass of GPU pods."""

    name: values.ObjectName
    priority: values.Priority


class Cleanup(Model):
    after: values.Duration
    """How long a failed pod is kept after it finished, such as 1h."""


class Rule(Model):
    locked: bool | None = None
    """Narrower scopes may tighten this rule, but no scope or exception loosens it."""


class AmountRule(Rule):
    """Bounds on the pod's total, as the scheduler computes it."""

    min: values.Quantity | None = None
    max: values.Quantity | None = None
    step: values.Quantity | None = None
    """The total must be a multiple of this."""
    required: bool | None = None
    fixed: bool | None = None
    """The total must equal the default."""


class ProfilesRule(Rule):
    options: list[values.Profile] | None = None
    """The only GPU resources that the pod may ask for."""


class ImagesRule(Rule):
    options: list[values.Text] | None = None
    """Globs, with * and ?, of which each image must match one."""


class LabelsRule(Rule):
    required: list[values.LabelKey] | None = None
    """Labels that the pod must have."""


class RuntimeRule(Rule):
    max: values.Runtime | None = None
    """The longest activeDeadlineSeconds of a GPU pod, such as 24h. Without a default, it is the default too."""


class Rules(Model):
    cpu: AmountRule | None = None
    memory: AmountRule | None = None
    memory_limit: AmountRule | None = None
    gpus: AmountRule | None = None
    """GPU devices of any kind, added up."""
    profiles: ProfilesRule | None = None
    images: ImagesRule | None = None
    labels: LabelsRule | None = None
    runtime: RuntimeRule | None = None


class Defaults(Model):
    """What the main container gets where its author gave nothing. They win over LimitRange defaults."""

    cpu: values.Quantity | None = None
    memory: values.Quantity | None = None
    """The memory request."""
    memory_limit: values.Quantity | None = None
    gpus: dict[values.GpuKey, values.Count] | None = None
    labels: dict[values.LabelKey, values.LabelValue | None] | None = None
    runtime: values.Runtime | None = None
    """How long a GPU pod may run, such as 8h. It becomes the pod's activeDeadlineSeconds."""


class Workload(Model):
    defaults: Defaults | None = None
    rules: Rules | None = None


class Workloads(Model):
    all: Workload | None = None
    """Holds beside the type's own. Tenants choose their pods' type, so only this is a security boundary."""
    interactive: Workload | None = None
    training: Workload | None = None
    distributed: Workload | None = None
    inference: Workload | None = None
    other: Workload | None = None


class Scope(Model):
    limit_range: LimitRange | None = None
    gpus: Grants | None = None
    """GPU grants for each namespace, such as {1g.12gb: 2}. Once set, even to {}, nothing else is allowed.

    `slices` bounds the named MIG profiles together, and then a profile's count may be `any`.
    """
    per_user: Amount | None = None
    """What one person may hold in one namespace. What it omits is not capped."""
    borrow: Grants | None = None
    """What pods of the PriorityClass gpu-borrowed may hold, beside the grant. What it omits is 0."""
    device_classes: dict[values.DeviceClass, values.Count] | None = None
    """DRA device counts by class, beside the grant. Claims for these classes do not count against gpus."""
    device_guard: bool | None = None
    """Keep containers from GPUs that they did not request, as by NVIDIA_VISIBLE_DEVICES. On unless false."""
    allow_priority_classes: list[values.ObjectName] | None = None
    """Classes that pods may name above their tier."""
    ndots: Annotated[int, Field(ge=0, le=15)] | None = None
    """The DNS option for pods that have none."""
    strip_cpu_limits: bool | None = None
    """Remove CPU limits and keep requests."""
    cleanup_failed_pods: Cleanup | None = None
    node_pools: Annotated[list[str], Field(min_length=1)] | None = None
    """Pools that GPU pods may use, best first."""
    workloads: Workloads | None = None
    mode: Literal["enforce", "observe"] | None = None
    """With observe, what would be changed or refused is only warned about. A wider scope's locks still hold."""
    contact: values.Text | None = None
    """Whom to ask, shown in denials."""
    namespace_labels: dict[values.LabelKey, values.LabelValue | None] | None = None
    """Labels that the service keeps on projects' namespaces. Merges with wider scopes by label."""


class Cluster(Scope):
    """Holds everywhere, except that its limitRange serves only namespaces without a tier."""

    gpu_class: GpuClass | None = None
    exclude: Annotated[list[values.NamespaceGlob], _ListSection] = []
    """Names or globs of namespaces to leave wholly alone, besides Kubernetes' own, the GPU Operator's and ours."""
    gpu_resources: Annotated[list[values.ResourceGlob], Field(max_length=20), _ListSection] = []
    """Names or globs of further resources that are GPUs, such as amd.com/gpu."""
    dra: bool = False
    """Deploy a DeviceClass for each granted MIG profile, so that pods which ask for it can run on DRA nodes."""
    tier_label: values.LabelKey = "tier"
    """The namespace label that names a tier."""
    default_tier: str | None = None
    """The tier of namespaces that have none."""


class QuotaScope(Scope):
    quota: dict[values.QuotaKey, values.Quantity | None] | None = None
    """ResourceQuota `hard`, without GPUs. Merges with wider scopes by resource."""


class Tier(QuotaScope):
    priority: values.Priority
    """The value of the PriorityClass tier-NAME."""
    preempts: bool = True
    """Whether its pods may evict pods of lower priority."""
    description: values.Text | None = None
    gpu_class: GpuClass | None = None


class Department(QuotaScope):
    gpu_budget: dict[values.BudgetKey, values.Count] | None = None
    """Its projects' grants, and their counts of device classes with GPUs, may not add up to more. The rest is 0.

    With `slices`, the MIG profiles that it omits are bounded by that alone.
    """
    gpu_limit: Amount | None = None
    """What its projects may hold at one time. What it omits, and what is borrowed, is not capped."""
    include: values.FileGlobs | None = None
    """Files with further projects of this department, such as teams/science/*.yaml, from the policy's folder."""
    tiers: list[str] | None = None
    """The tiers that the projects in its included files may have."""
    namespaces: list[values.NamespaceGlob] | None = None
    """Names or globs of the namespaces that its included files may make projects of."""
    gpu_class: None = None
    """null gives GPU pods their tier's class."""


class Project(QuotaScope):
    """One namespace."""

    tier: str | None = None
    department: str | None = None
    gpu_class: None = None
    """null gives GPU pods their tier's class."""


class Toleration(Model):
    key: values.LabelKey | None = None
    operator: Literal["Equal", "Exists"] | None = None
    value: values.LabelValue | None = None
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    toleration_seconds: Annotated[int, Field(ge=0, lt=2**63)] | None = None

    @cached_property
    def in_pod(self) -> dict[str, Any]:
        return {key: value for key, value in self.model_dump(by_alias=True).items() if value not in (None, "")}


class Cards(Model):
    """What a pool's nodes have, so that `migwarden plan` needs no cluster."""

    model: values.CardModel
    """Such as H100-NVL, or the value of the node label nvidia.com/gpu.product."""
    nodes: Annotated[values.Count, Field(le=20_000)]
    per_node: Annotated[values.Count, Field(ge=1, le=MOST_CARDS)]


class NodePool(Model):
    selector: Annotated[dict[values.LabelKey, values.LabelValue], Field(min_length=1)]
    """Labels that each of its nodes has."""
    tolerations: Annotated[list[Toleration], _ListSection] = []
    cards: Cards | None = None


class RuleException(Model):
    """Lifts one rule for one namespace, for a time. It never lifts a GPU grant or a lock."""

    namespace: values.NamespaceName
    rule: Literal[RuleKey, "priority", "nodePools", "deviceGuard"]
    match_labels: Annotated[dict[values.LabelKey, values.LabelValue], _Section] = {}
    """Only pods with these labels."""
    until: date
    """Through this day, UTC."""
    reason: values.Text


class Loan(Model):
    """Raises one project's grant for a time, and lowers another's."""

    to: str
    """The project that gets the GPUs."""
    lender: Annotated[str | None, Field(alias="from")] = None
    """The project that gives them. Without one, they come out of the budget of the receiver's department."""
    gpus: Annotated[Amount, Field(min_length=1)]
    start: values.Moment | None = None
    """A day in UTC, or an RFC 3339 time. Without it, the loan starts at once."""
    until: values.Moment
    """Through this day in UTC, or up to this RFC 3339 time."""
    reason: values.Text


class Policy(Model):
    """A migwarden policy."""

    version: Version
    cluster: Annotated[Cluster, _Section] = Cluster()
    tiers: Annotated[dict[str, Tier], _Section] = {}
    departments: Annotated[dict[str, Annotated[Department, _Section]], _Section] = {}
    projects: Annotated[dict[str, Annotated[Project, _Section]], _Section] = {}
    node_pools: Annotated[dict[str, NodePool], _Section] = {}
    exceptions: Annotated[list[RuleException], _ListSection] = []
    loans: Annotated[list[Loan], Field(max_length=1000), _ListSection] = []
    prices: Annotated[dict[values.AmountKey, values.Price], _Section] = {}
    """For `migwarden report`: the price of an hour of each kind of GPU, and of `slices` for the other MIG profiles."""

    def as_written(self) -> dict[str, Any]:
        """The policy as plain data, with only the keys that its author set."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)

    def canonical_json(self) -> bytes:
        return json.dumps(self.as_written(), sort_keys=True, separators=(",", ":")).encode()

    def digest(self) -> str:
        """Names this policy under this release, whatever its comments, layout and order of keys.

        Two releases may make different objects of one policy. With one digest, each would undo the other's writes.
        """
        return hashlib.sha256(__version__.encode() + self.canonical_json()).hexdigest()[:16]


TEAM_FILE_KEYS = ("projects", "loans")
# What a project in an included file may set. Its `department` can only repeat the one that includes it.
TEAM_PROJECT_KEYS = ("tier", "gpus", "perUser", "contact", "workloads", "nodePools", "department")
