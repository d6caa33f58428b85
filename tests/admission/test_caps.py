"""What the caps and time limits make of one pod, beside some others."""

import json
from collections import Counter
from datetime import UTC, datetime

import pytest

from migwarden.admission import tally
from migwarden.admission.predict import predict
from migwarden.controller.victims import Occupant, victims
from migwarden.kube.pod import as_pod
from tests.builders import GPU, MEDIUM, SMALL, container, facts_of, pod, policy_text, resolver_of
from tests.cli.invoke import invoke
from tests.policy.test_sharing import EXAMPLE, LARGE, with_loans
from tests.sharing import gpu_pod
from tests.workloads import workload


def held(name, resource, count=1, *, person="", home="vision", **fields):
    document = gpu_pod(home, resource, count, annotations={"migwarden.io/person": person}, **{"nodeName": "n"} | fields)
    document["metadata"]["name"] = name
    return document


def judged(document, others=(), *, text=EXAMPLE, user="user_a", day="2097-01-01"):
    resolver, now = resolver_of(text), datetime.fromisoformat(day).replace(tzinfo=UTC)
    facts = facts_of(resolver, document["metadata"]["namespace"], now=now)
    facts.user, facts.tally = user, tally.of_objects(map(as_pod, others), (), resolver)
    return predict(document, resolver, facts)


def denial(*given, **more):
    return "\n".join(map(str, judged(*given, **more).violations))


def test_a_denial_gives_the_figures_the_holders_and_the_ways_out():
    others = [
        held("a", MEDIUM, 2, person="user_b"),
        held("b", LARGE, 2),
        held("c", SMALL, 2, person="user_c", nodeName=""),
    ]
    assert denial(gpu_pod("vision", LARGE), others[:1] + others[2:] + [held("d", MEDIUM, 3)]) == (
        f'gpu-over-grant: exceeded quota: container "main" asks for 1 x {LARGE} (3 slices), but project "vision" is '
        "granted 14 slices, of which its pods hold 12. In this namespace d has 6, user_b has 4, user_c has 2; "
        "2 of that is "
        f"still pending. There is room now if you ask for 1 x {MEDIUM}. That is set in projects.vision.gpus."
    )
    full = [*others, held("d", MEDIUM)]
    assert "There is room now if you borrow, with priorityClassName: gpu-borrowed" in denial(gpu_pod("vision"), full)
    assert "There is room" not in denial(gpu_pod("vision"), [*full, held("e", SMALL, 7, borrows=True)])


def test_a_smaller_profile_is_offered_only_if_the_workload_rules_allow_it():
    text = EXAMPLE.replace(
        "      interactive:", "      all: {rules: {profiles: {options: [3g.47gb, 1g.12gb]}}}\n      interactive:"
    )
    assert f"if you ask for 1 x {SMALL}." in denial(gpu_pod("vision", LARGE), [held("a", SMALL, 12)], text=text)


def test_the_next_loan_is_named_to_both_sides_only_if_it_makes_room():
    assert "room from 2097-03-01, when a loan starts" in denial(gpu_pod("speech", count=8))
    assert "There will be room" not in denial(gpu_pod("speech", count=9))
    assert "room from 2097-03-16, when a loan ends" in denial(
        gpu_pod("vision"), [held("a", SMALL, 10)], day="2097-03-02"
    )


def test_a_kind_is_granted_only_while_its_loan_runs():
    text = with_loans("to: fixed, from: speech, gpus: {gpu: 2}, start: 2097-01-02, until: 2097-01-02")
    codes = [
        [denial(gpu_pod(home, GPU), text=text, day=day).partition(":")[0] for home in ("fixed", "speech")]
        for day in ("2097-01-01", "2097-01-02", "2097-01-03")
    ]
    assert codes == [["gpu-not-granted", ""], ["", "gpu-over-grant"], ["gpu-not-granted", ""]]


@pytest.mark.parametrize(
    ("asked", "others", "codes"),
    [
        # A borrower counts against `borrow` and `perUser` alone.
        (gpu_pod("vision", borrows=True), [held("a", SMALL, 14), held("b", SMALL, 4, home="speech")], []),
        (gpu_pod("vision", count=4), [held("a", SMALL, 10), held("b", SMALL, 7, borrows=True)], []),
        (gpu_pod("vision", borrows=True), [held("a", SMALL, 7, borrows=True)], ["borrow-over-limit"]),
        (gpu_pod("vision", MEDIUM, borrows=True), [], ["borrow-over-limit"]),
        (gpu_pod("vision"), [held("a", SMALL, 4, person="user_a", borrows=True)], ["user-over-limit"]),
        (gpu_pod("vision"), [held("a", SMALL, 4, person="user_a", home="speech")], []),
        # Without `borrow`, the class hides nothing from the department.
        (
            gpu_pod("fixed", LARGE),
            [held("a", SMALL, 12), held("b", SMALL, 4, home="speech", borrows=True)],
            ["department-over-limit"],
        ),
        # Whole GPUs are no slices, and what a cap omits is not capped.
        (gpu_pod("speech", GPU, 2), [held("a", SMALL, 14), held("b", SMALL, 4, home="speech")], []),
        (gpu_pod("vision", LARGE), [held("a", LARGE, 2)], ["gpu-over-grant"]),
        (gpu_pod("vision", "nvidia.com/mig-4g.47gb"), [], ["mig-not-granted"]),
        (
            pod(container("a", gpus={SMALL: 2}), container("b", gpus={LARGE: 1}), namespace="vision"),
            [],
            ["user-over-limit"],
        ),
    ],
)
def test_each_pod_counts_against_its_own_caps(asked, others, codes):
    assert [violation.code for violation in judged(asked, others).violations] == codes


def test_slices_alone_under_borrow_mean_the_profiles_of_the_grant():
    text = EXAMPLE.replace("borrow: {1g.12gb: 7}", "borrow: {slices: 3}")
    verdicts = [
        denial(gpu_pod("vision", kind, borrows=True), text=text) for kind in (LARGE, "nvidia.com/mig-1g.10gb", GPU)
    ]
    assert [verdict.partition(":")[0] for verdict in verdicts] == ["", "borrow-over-limit", "borrow-over-limit"]


def timed(rule=None, *, default=None, mode="enforce", lifted=False):
    workloads = {"all": {"rules": {"runtime": rule} if rule else {}}}
    own = {"mode": mode, "workloads": {"all": {"defaults": {"runtime": default} if default else {}}}}
    exception = {"namespace": "a", "rule": "runtime", "until": "2099-01-01", "reason": "r"}
    return {"cluster": {"workloads": workloads}, "projects": {"a": own}, "exceptions": [exception] * lifted}


@pytest.mark.parametrize(
    ("sections", "own", "expected"),
    [
        (timed(default="1h"), None, 3600),
        (timed(default="1h"), 9000, 9000),
        (timed({"max": "2h"}), None, 7200),
        (timed({"max": "2h"}, default="90m"), None, 5400),
        (timed({"max": "2h"}), 7201, "workload-max"),
        (timed({"max": "2h"}, default="1h", lifted=True), None, None),
        (timed(default="1h", lifted=True), None, None),
        (timed({"max": "2h"}, lifted=True), 7201, 7201),
        (timed({"max": "2h"}, default="1h", mode="observe"), None, None),
        (timed({"max": "2h"}, mode="observe"), 7201, 7201),
        (timed({"max": "2h", "locked": True}, mode="observe"), None, 7200),
        (timed({"max": "2h", "locked": True}, mode="observe"), 7201, "workload-max"),
    ],
)
def test_a_gpu_pods_deadline(sections, own, expected):
    fields, text = {"activeDeadlineSeconds": own} if own else {}, policy_text(**sections)
    result = judged(gpu_pod("a", GPU, **fields), text=text)
    assert (result.violations[0].code if result.violations else result.typed.spec.active_deadline_seconds) == expected
    plain = judged(gpu_pod("a", count=0, **fields), text=text)
    assert (plain.violations, plain.warnings, plain.typed.spec.active_deadline_seconds) == ([], [], own)


def test_in_observe_mode_a_lock_on_another_rule_brings_no_time_limit():
    sections = timed(default="1h", mode="observe")
    sections["cluster"]["workloads"]["all"] = {
        "rules": {"labels": {"required": ["team"], "locked": True}},
        "defaults": {"labels": {"team": "x"}},
    }
    stored = judged(gpu_pod("a", GPU), text=policy_text(**sections)).typed
    assert (stored.metadata.labels, stored.spec.active_deadline_seconds) == ({"team": "x"}, None)


@pytest.mark.parametrize(
    ("home", "replicas", "gpus", "said"),
    [
        ("vision", 1, {SMALL: 5}, "user-over-limit"),
        ("speech", 5, {SMALL: 1}, "only 4 of its 5 pods fit projects.speech.gpus.slices"),
        ("speech", 4, {SMALL: 1}, "its next rollout will stall"),
        ("vision", 3, {MEDIUM: 1}, "only 2 of its 3 pods fit projects.vision.perUser.slices"),
    ],
)
def test_check_adds_a_workloads_pods_up_against_the_caps(tmp_path, home, replicas, gpus, said):
    (tmp_path / "policy.yaml").write_text(EXAMPLE)
    manifest = workload("Deployment", "d", home, pod(gpus=gpus)["spec"])
    manifest["spec"] |= {"replicas": replicas, "strategy": {"rollingUpdate": {"maxUnavailable": 0}}}
    assert said in invoke("check", "-", "-o", "json", folder=tmp_path, stdin=json.dumps(manifest).encode()).stdout


@pytest.mark.parametrize(
    ("needed", "free", "sizes", "chosen"),
    [(1, 0, [1, 1, 1], [2]), (2, 0, [1, 1, 1], [1, 2]), (3, 0, [3, 3, 1], [1]), (1, 1, [1], []), (3, 0, [1, 1], None)],
)
def test_the_youngest_borrowers_go_and_no_more_than_needed(needed, free, sizes, chosen):
    """`sizes` has the oldest first."""
    borrowers = [Occupant(age, Counter(gpu=size), ("", age)) for age, size in enumerate(sizes)]
    found = victims(Counter(gpu=needed), Counter(gpu=free), borrowers[::-1])
    assert (found and [victim.uid for victim in found]) == chosen
