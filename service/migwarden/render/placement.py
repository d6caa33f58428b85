"""The shapes of tolerations and affinity, so that a slip is refused before a deploy has begun."""

from typing import Literal

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel


class _Part(BaseModel):
    # Kubernetes spells keys in camelCase and Pulumi's Python SDK in snake_case. Both are taken.
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, extra="forbid")


class Toleration(_Part):
    key: str | None = None
    operator: Literal["Equal", "Exists"] | None = None
    value: str | None = None
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    toleration_seconds: int | None = None


class _Requirement(_Part):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: list[str] | None = None


class _NodeTerm(_Part):
    match_expressions: list[_Requirement] | None = None
    match_fields: list[_Requirement] | None = None


class _NodeSelector(_Part):
    node_selector_terms: list[_NodeTerm]


class _NodePreference(_Part):
    weight: int
    preference: _NodeTerm


class _NodeAffinity(_Part):
    required_during_scheduling_ignored_during_execution: _NodeSelector | None = None
    preferred_during_scheduling_ignored_during_execution: list[_NodePreference] | None = None


class _LabelSelector(_Part):
    match_labels: dict[str, str] | None = None
    match_expressions: list[_Requirement] | None = None


class _PodTerm(_Part):
    topology_key: str
    label_selector: _LabelSelector | None = None
    namespaces: list[str] | None = None
    namespace_selector: _LabelSelector | None = None
    match_label_keys: list[str] | None = None
    mismatch_label_keys: list[str] | None = None


class _PodPreference(_Part):
    weight: int
    pod_affinity_term: _PodTerm


class _PodAffinity(_Part):
    required_during_scheduling_ignored_during_execution: list[_PodTerm] | None = None
    preferred_during_scheduling_ignored_during_execution: list[_PodPreference] | None = None


class Affinity(_Part):
    node_affinity: _NodeAffinity | None = None
    pod_affinity: _PodAffinity | None = None
    pod_anti_affinity: _PodAffinity | None = None
