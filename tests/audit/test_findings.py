"""What audit and usage make of a cluster that is given as data."""

import json

import msgspec
import pytest

from migwarden.admission.facts import policy_classes, policy_objects
from migwarden.audit.report import audit, impact
from migwarden.cli import live
from migwarden.cluster.snapshot import Snapshot
from migwarden.kube.meta import Labelled, LabelledMetadata
from migwarden.kube.pod import as_pod
from migwarden.kube.quotas import LimitRange, Quota
from migwarden.kube.scheduling import FullNode
from migwarden.policy.lost_limits import without_a_cluster
from migwarden.reports.usage import OtherQuota, usage
from tests.builders import GPU, MEDIUM, SMALL, limit_range, pod, quota, resolver_of
from tests.cli.invoke import invoke

POLICY = """
version: 1
cluster: {deviceGuard: false}
tiers:
  research: {priority: 0, quota: {pods: 50}, limitRange: {default: {cpu: 1}, max: {cpu: 8}}}
projects:
  vision: {tier: research, gpus: {1g.12gb: 4}}
  speech: {gpus: {1g.12gb: 1}}
"""
KEY = f"requests.{SMALL}"


def cluster(policy=POLICY, *objects, labels=None, slices=14):
    """Converged on the policy. The objects are in the namespace vision."""
    resolver = resolver_of(policy)
    snapshot = Snapshot(policy=resolver.digest, mutates=True, ready_replicas=1, classes=policy_classes(resolver))
    node = {"metadata": {"name": "h100"}, "status": {"allocatable": {SMALL: str(slices), MEDIUM: "6"}}}
    snapshot.nodes = {"h100": msgspec.convert(node, FullNode)}
    for name, own in ({"vision": {}, "speech": {}, "lab": {"tier": "research"}} | (labels or {})).items():
        snapshot.namespaces[name] = Labelled(LabelledMetadata(name, labels=own))
        effective = resolver.namespace(name, own)
        ours = ([], []) if effective.observe else policy_objects(effective, own)
        snapshot.limit_ranges[name], snapshot.quotas[name] = ours
    for found in objects:
        if found["kind"] == "Pod":
            snapshot.pods.setdefault("vision", []).append(as_pod(found))
        elif found["kind"] == "LimitRange":
            snapshot.limit_ranges["vision"].append(msgspec.convert(found, LimitRange))
        else:
            snapshot.quotas["vision"].append(msgspec.convert(found, Quota))
    return snapshot


def running(gpus, cpu="1"):
    amounts = {"cpu": cpu, "memory": "4Gi"}
    return pod(
        gpus=gpus,
        requests=amounts | {name: str(count) for name, count in gpus.items()},
        limits=amounts,
        priorityClassName="tier-research",
    )


def edited(old, new, policy=POLICY):
    assert old in policy
    return policy.replace(old, new)


def since(before, after, *objects, **more):
    found = impact(cluster(before, *objects, **more), resolver_of(before), resolver_of(after))
    return [finding for finding in found if finding.code != "would-change"]


def with_rules(rules):
    return edited("deviceGuard: false", f"deviceGuard: false, workloads: {{all: {{rules: {{{rules}}}}}}}")


@pytest.mark.parametrize(
    ("old", "new", "objects", "slices"),
    [
        ("1g.12gb: 4", "1g.12gb: 5", [running({MEDIUM: 1})], 14),
        ("deviceGuard: false", "deviceGuard: false, contact: ops", [running({MEDIUM: 1})], 14),
        ("1g.12gb: 4", "1g.12gb: 5", [running({SMALL: 3}), running({SMALL: 3})], 14),
        ("1g.12gb: 4", "1g.12gb: 3", [], 2),
        ("cpu: 8", "cpu: 9", [running({}, cpu="12")], 14),
    ],
)
def test_since_leaves_out_a_finding_whose_wording_changes(old, new, objects, slices):
    snapshot, after = cluster(POLICY, *objects, slices=slices), edited(old, new)
    earlier = {finding.id: finding.message for finding in audit(snapshot, resolver_of(POLICY))}
    later = {finding.id: finding.message for finding in audit(snapshot, resolver_of(after))}
    assert earlier
    assert all(later[identity] != message for identity, message in earlier.items())
    assert since(POLICY, after, *objects, slices=slices) == []


@pytest.mark.parametrize(
    ("before", "after", "subjects"),
    [
        ("cpu: {max: 500m}", "cpu: {max: 500m}, memory: {max: 1Gi}", ("workload-max/memory",)),
        ("labels: {required: [a]}", "labels: {required: [a, b]}", ("label-required/a", "label-required/b")),
        ("cpu: {max: 500m}", "cpu: {max: 500m}, images: {options: [other]}", ("image-not-allowed/main",)),
    ],
)
def test_since_reports_a_further_rule_that_a_pod_breaks(before, after, subjects):
    [found] = since(with_rules(before), with_rules(after), running({}))
    assert (found.code, found.subjects) == ("pod-breaks-policy", subjects)


def test_since_reports_a_bound_that_is_exceeded_by_more():
    [found] = since(POLICY, edited("1g.12gb: 4", "1g.12gb: 3"), running({SMALL: 3}), running({SMALL: 3}))
    assert (found.code, found.subjects, found.excess) == ("over-quota", (KEY,), "3")
    [found] = since(POLICY, edited("1g.12gb: 1", "1g.12gb: 2"), slices=4)
    assert (found.code, found.excess) == ("grant-above-capacity", "2")


def test_since_reports_what_was_only_observed_once_it_is_enforced():
    observing, pods = edited("vision: {", "vision: {mode: observe, "), [running({SMALL: 5})]
    observed = audit(cluster(observing, *pods), resolver_of(observing))
    assert {finding.code: finding.observed for finding in observed} == {"pod-breaks-policy": True, "over-quota": True}
    assert not any("no more gets in" in finding.message for finding in observed)
    assert [finding.id for finding in since(observing, POLICY, *pods)] == [finding.id for finding in observed]


@pytest.fixture
def command(tmp_path, monkeypatch):
    def run(snapshot, *arguments):
        (tmp_path / "policy.yaml").write_text(POLICY)
        monkeypatch.setattr(live, "snapshot", lambda *_: snapshot)
        return invoke(*arguments, folder=tmp_path)

    return run


@pytest.mark.parametrize(
    ("arguments", "status", "severities"),
    [
        ([], 0, ["warning"]),
        (["--strict"], 1, ["warning"]),
        (["--strict", "--ignore", "drift", "--ignore", "grant-above-capacity"], 0, []),
    ],
)
def test_an_oversubscribed_cluster_is_a_warning_that_can_be_ignored(command, arguments, status, severities):
    done = command(cluster(slices=4), "audit", "-o", "json", *arguments)
    assert (done.returncode, [finding["severity"] for finding in json.loads(done.stdout)]) == (status, severities)


def test_what_was_not_checked_fails_an_audit_also_with_since(command):
    snapshot = cluster()
    assert command(snapshot, "audit", "--since", "policy.yaml").returncode == 0
    snapshot.unseen = ["pods"]
    assert command(snapshot, "audit", "--since", "policy.yaml").returncode == 1


def test_an_unknown_code_is_an_error_with_the_nearest_one(command):
    done = command(cluster(), "audit", "--ignore", "overquota")
    assert (done.returncode, done.stderr) == (2, '--ignore: unknown code "overquota"; did you mean "over-quota"?\n')


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (quota({KEY: 2}), f"It allows 2 of {KEY}, and the policy allows 4."),
        (quota({KEY: 2}, scopes=["Terminating"]), f"It allows 2 of {KEY} for pods in its scopes (Terminating),"),
        (quota({"count/pods": 5}), "It allows 5 of pods, and the policy allows 50."),
        (limit_range(max={"cpu": "2"}), "Its max for cpu is 2, and the policy's is 8."),
        (quota({KEY: 4, "pods": 51}), None),
        (quota({"pods": 1}, scopes=["Terminating"]), None),
        (limit_range(max={"cpu": "8000m"}), None),
    ],
)
def test_audit_reports_another_object_that_is_tighter_than_the_policy(other, expected):
    found = audit(cluster(POLICY, other), resolver_of(POLICY))
    assert [finding.message[: len(expected or "")] for finding in found] == ([expected] if expected else [])


def test_usage_shows_the_quotas_below_a_grant(command):
    selector = {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["a", "b"]}]}
    others = quota({KEY: 2}, name="old"), quota({KEY: 1}, scopeSelector=selector), quota({KEY: 4, GPU: 0}, name="ample")
    snapshot = cluster(POLICY, *others)
    assert {row.namespace: row.tighter_quotas for row in usage(snapshot, resolver_of(POLICY)).namespaces} == {
        "speech": [],
        "vision": [OtherQuota("by-hand", 1, ["PriorityClass In a|b"]), OtherQuota("old", 2, [])],
    }
    assert 'vision 1g.12gb "old" allows only 2' in " ".join(command(snapshot, "usage").stdout.split())


def test_every_label_that_names_no_tier_is_found_after_the_deploy_too():
    labels = {"lab": {"tier": "reserch"}, "web": {"tier": ""}, "vision": {"tier": "old"}, "ok": {"tier": "research"}}
    found = audit(cluster(labels=labels), resolver_of(POLICY))
    assert [(finding.name, finding.code, finding.severity) for finding in found] == [
        ("lab", "unknown-tier", "error"),
        ("web", "unknown-tier", "error"),
        ("vision", "tier-label-ignored", "warning"),
    ]
    assert found[0].message.endswith('did you mean "research"?')


WITHOUT_VISION = edited("  vision: {tier: research, gpus: {1g.12gb: 4}}\n", "")
OF_THE_TIER = (
    "the maximum of 8 cpu per container; the default limit of 1 cpu per container; the quota of 50 pods; "
    "the priority ceiling of 0"
)
ON_GPUS = "the limit on GPUs (4 x 1g.12gb)"


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (WITHOUT_VISION, {"vision": f"is no longer a project, and loses {OF_THE_TIER}; {ON_GPUS}."}),
        (
            edited("vision: {", "vision: {mode: observe, "),
            {"vision": f"is now in observe mode, and loses {OF_THE_TIER}; {ON_GPUS}."},
        ),
        (edited("research", "study"), {"lab": f'is no longer in the tier "research", and loses {OF_THE_TIER}.'}),
        (edited("false}", "false, tierLabel: rank}"), {"lab": 'is no longer in the tier "research", and loses the'}),
        (edited("false}", "false, exclude: ['la*']}"), {"lab": "is now excluded, and loses"}),
        (edited("quota: {pods: 50}, ", ""), dict.fromkeys(("lab", "vision"), "loses the quota of 50 pods.")),
        (edited("{1g.12gb: 4}", "null"), {"vision": f"loses {ON_GPUS}."}),
        (edited("{1g.12gb: 4}", "{}"), {}),
        (edited("pods: 50", "count/pods: 500"), {}),
    ],
)
def test_lost_limits_are_told_in_words_with_and_without_a_cluster(after, expected):
    found = {finding.name: finding.message for finding in since(POLICY, after) if finding.code == "limits-removed"}
    offline = list(without_a_cluster(resolver_of(POLICY), resolver_of(after)))
    assert (found.keys(), len(offline)) == (expected.keys(), len(expected))
    for name, words in expected.items():
        assert found[name].startswith(f"It {words}")
        assert any(words in sentence for sentence in offline)


def test_a_removed_project_loses_only_what_its_label_does_not_give_back():
    before = edited("vision: {", "vision: {quota: {pods: 5}, ")
    [found] = since(before, WITHOUT_VISION, labels={"vision": {"tier": "research"}})
    assert found.message == f"It is no longer a project, and loses the quota of 5 pods (it becomes 50); {ON_GPUS}."


def test_a_grant_or_maximum_that_rises_with_a_removed_project_is_told():
    rule = "workloads: {training: {rules: {cpu: {max: %d}}}}"
    after = edited("priority: 0,", f"priority: 0, gpus: {{1g.12gb: 6}}, {rule % 200},", WITHOUT_VISION)
    before = after + f"  vision: {{tier: research, gpus: {{1g.12gb: 4}}, {rule % 2}}}\n"
    [found] = since(before, after, labels={"vision": {"tier": "research"}}, slices=50)
    assert found.message.endswith("rules.cpu.max (it becomes 200); the limit of 4 x 1g.12gb (it becomes 6).")
