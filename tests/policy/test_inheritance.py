import pytest
from hypothesis import given
from hypothesis import strategies as st
from kubernetes.utils import parse_quantity

from migwarden.gpus.kinds import Kind
from migwarden.kube import quantity
from migwarden.problems import PolicyError
from tests.builders import GPU, SMALL, resolver_of

POLICY = resolver_of("""
version: 1
cluster:
  ndots: 2
  gpus: {gpu: 1}
  allowPriorityClasses: [a, b]
  limitRange: {default: {memory: 1Gi, ephemeral-storage: 1Gi}}
tiers:
  t:
    priority: 1
    limitRange: {default: {memory: 2Gi}, min: {cpu: 0.5}}
    quota: {pods: 1000, services: 5}
departments:
  d: {ndots: 3, quota: {pods: 20}, allowPriorityClasses: [c]}
projects:
  narrow: {tier: t, department: d, gpus: {1g.12gb: 2}, limitRange: {max: {memory: 4096Mi}}}
  unset: {tier: t, department: d, gpus: null, ndots: null, quota: {services: null}, limitRange: null}
  untiered: {}
""")


def test_the_narrowest_scope_wins_and_is_remembered():
    project = POLICY.project("narrow")
    assert (project.value("ndots"), project.scope_of("ndots")) == (3, "departments.d")


def test_quotas_and_limit_ranges_merge_by_resource_with_server_defaults_written_out():
    project = POLICY.project("narrow")
    assert project.quota == {"pods": "20", "services": "5"}
    assert project.limit_range == {
        "default": {"memory": "2Gi"},
        "defaultRequest": {"cpu": "500m", "memory": "2Gi"},
        "min": {"cpu": "500m"},
        "max": {"memory": "4Gi"},
    }


def test_lists_and_grants_are_replaced_whole():
    project = POLICY.project("narrow")
    assert (project.gpus, project.allow_priority_classes) == ({Kind(SMALL): 2}, ("c",))
    assert project.class_quotas == {"gpu.nvidia.com": 0, "mig.nvidia.com": 2}


def test_null_unsets():
    project = POLICY.project("unset")
    assert (project.gpus, project.value("ndots"), project.quota, project.limit_range) == (
        None,
        None,
        {"pods": "20"},
        {},
    )
    assert project.class_quotas == {}


def test_the_clusters_limit_range_serves_only_namespaces_without_a_tier():
    assert POLICY.project("untiered").limit_range["default"] == {"memory": "1Gi", "ephemeral-storage": "1Gi"}
    assert POLICY.namespace("other", {"tier": "t"}).limit_range["default"] == {"memory": "2Gi"}


def test_a_project_takes_its_tier_from_the_policy_and_others_from_their_label():
    assert POLICY.namespace("untiered", {"tier": "t"}).tier is None
    assert POLICY.namespace("other", {"tier": "t"}).gpus == {Kind(GPU): 1}
    assert POLICY.namespace("other", {"tier": "unknown"}).tier is None
    assert POLICY.namespace("gpu-operator", {"tier": "t"}) is None


LOCKED = """
version: 1
cluster:
  workloads:
    all:
      defaults: {cpu: 1}
      rules:
        gpus: {min: 2, max: 8, step: 2, locked: true}
        cpu: {fixed: true, locked: true}
        images: {options: ["a/*", "b/?"], locked: true}
        labels: {required: [team], locked: true}
projects:
  p:
    workloads: %s
"""


@pytest.mark.parametrize(
    ("workloads", "line"),
    [
        ("{all: {rules: {gpus: {max: 10}}}}", 8),
        ("{all: {rules: {gpus: {min: 0}}}}", 8),
        ("{all: {rules: {gpus: {step: 3}}}}", 8),
        ("{all: {rules: {gpus: {max: null}}}}", 8),
        ("{all: {rules: {gpus: {locked: false}}}}", 8),
        ("{all: {rules: {gpus: null}}}", 8),
        ("null", 8),
        ("{all: {rules: {cpu: {fixed: false}}}}", 9),
        ("{training: {defaults: {cpu: 2}}}", 9),
        ("{all: {rules: {images: {options: ['c/*']}}}}", 10),
        ("{all: {rules: {images: {options: ['b/*']}}}}", 10),
        ("{all: {rules: {labels: {required: [other]}}}}", 11),
    ],
)
def test_loosening_a_lock_names_both_lines(workloads, line):
    with pytest.raises(
        PolicyError, match=rf"policy:14: error: .* loosens a locked rule \(see cluster.*, line {line}\)"
    ):
        resolver_of(LOCKED % workloads)


def test_a_lock_may_be_tightened():
    tighter = (
        "{all: {rules: {gpus: {max: 4, step: 4}, images: {options: ['a/x/*', b/1]}, labels: {required: [team, x]}}}}"
    )
    rules = {rule.key: rule for rule in resolver_of(LOCKED % tighter).project("p").rules}
    assert (rules["gpus"].bounds["max"].value, rules["gpus"].locked_bounds["max"].value) == ("4", "8")


def test_an_exception_that_could_only_lift_a_lock_names_both_lines():
    exception = "exceptions: [{namespace: p, rule: gpus, until: 2099-01-01, reason: x}]"
    with pytest.raises(PolicyError, match=r"policy:15: error: .*no exception lifts a locked rule .*line 8"):
        resolver_of(LOCKED % "{}" + exception)


@pytest.mark.parametrize(
    ("written", "canonical"),
    [
        ("0.5", "500m"),
        ("1000m", "1"),
        ("1024Mi", "1Gi"),
        ("1000", "1k"),
        ("1.5Gi", "1536Mi"),
        ("1e3", "1k"),
        ("0Gi", "0"),
    ],
)
def test_quantities_are_canonical(written, canonical):
    assert quantity.canonical(written) == canonical


@given(st.decimals(0, 10**6, places=3), st.sampled_from(["", "k", "M", "G", "Ki", "Mi", "Gi", "e2"]))
def test_quantities_agree_with_the_official_client(number, suffix):
    text = f"{number}{suffix}"
    assert quantity.parse(text) == parse_quantity(text) * 1000 == parse_quantity(quantity.canonical(text)) * 1000
