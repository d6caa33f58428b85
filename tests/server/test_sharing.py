"""Borrowing, loans, people and time limits, with the real scheduler and controllers."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest

from migwarden import names
from tests import workloads
from tests.builders import GPU, MEDIUM, SMALL, container, policy_text
from tests.cases import codes_in
from tests.cli.invoke import invoke
from tests.probes import apply_policy, existing, metric, paused, service_down
from tests.sharing import As, gpu_pod, open_to_everyone, running

# The sandbox has four of these, on one node.
LARGE = "nvidia.com/mig-3g.47gb"
PERSON, HUB = "migwarden.io/person", "system:serviceaccount:class:hub"
SECTIONS = {
    "cluster": {"gpus": {}},
    "tiers": {"pushy": {"priority": 1000}, "polite": {"priority": 1000, "preempts": False}},
    "departments": {"science": {"gpuBudget": {"slices": 40}, "gpuLimit": {"slices": 5}}},
    "projects": {
        "pushy": {"tier": "pushy", "gpus": {"3g.47gb": 4}},
        "polite": {"tier": "polite", "gpus": {"3g.47gb": 4}},
        "borrower": {"tier": "pushy", "gpus": {}, "borrow": {"3g.47gb": 6, "2g.24gb": 1}},
        "class": {"gpus": {"1g.12gb": 12}, "perUser": {"slices": 2}},
        "watched": {"mode": "observe", "gpus": {"gpu": 5}, "perUser": {"gpu": 1}},
        "timed": {
            "gpus": {"gpu": 1},
            "workloads": {"interactive": {"defaults": {"runtime": "2s"}}, "all": {"rules": {"runtime": {"max": "1h"}}}},
        },
        "vision": {
            "department": "science",
            "gpus": {"slices": 4, "1g.12gb": "any", "2g.24gb": "any"},
            "borrow": {"slices": 2},
        },
        "speech": {"department": "science", "gpus": {"slices": 2, "1g.12gb": "any"}},
    },
}


@pytest.fixture(scope="module")
def shared(sandbox):
    apply_policy(sandbox, policy_text(**SECTIONS), replicas=2)
    sandbox.wait_for_service()
    open_to_everyone(sandbox)
    for name in SECTIONS["projects"]:
        sandbox.create_namespace(name)
    return sandbox


@pytest.fixture
def cluster(shared):
    yield shared
    for name in SECTIONS["projects"]:
        for kind in ("CronJob", "Job", "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController"):
            shared.api.request("DELETE", shared.api.path(kind, namespace=name), propagationPolicy="Background").check()

    def are_gone():
        for name in SECTIONS["projects"]:
            shared.api.delete(shared.api.path("Pod", namespace=name), now=True).check()
        quotas = (quota["status"]["used"] for quota in shared.api.list("ResourceQuota"))
        is_free = not (metric(shared, "migwarden_gpus_used") or metric(shared, "migwarden_gpus_borrowed"))
        ledger = shared.api.read("ConfigMap", names.LEDGER_CONFIG_MAP, names.NAMESPACE)["data"]["ledger.json"]
        return is_free and "reclaims" not in ledger and all(used == "0" for own in quotas for used in own.values())

    shared.wait_until(are_gone, "the pods to go")


def names_in(cluster, namespace):
    return sorted(each["metadata"]["name"] for each in cluster.api.list("Pod", namespace))


def borrow_all(cluster, **fields):
    """The oldest first. Kubernetes keeps times in whole seconds."""
    pods = [running(cluster, gpu_pod("borrower", LARGE, borrows=True, **fields)) for _ in range(3)]
    time.sleep(1.1)
    return [
        each["metadata"]["name"]
        for each in (*pods, running(cluster, gpu_pod("borrower", LARGE, borrows=True, **fields)))
    ]


def wait_until_stuck(cluster, document):
    def is_stuck():
        return "Unschedulable" in json.dumps(cluster.api.get(document).check()["status"])

    cluster.wait_until(is_stuck, "the scheduler to give up")


@pytest.mark.parametrize("tier", ["pushy", "polite"])
def test_a_granted_pod_takes_its_slice_from_the_youngest_borrower_despite_a_disruption_budget(cluster, tier):
    spec = {"maxUnavailable": 0, "selector": {}}
    budget = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "spec": spec}
    with existing(cluster, budget | {"metadata": {"name": "all", "namespace": "borrower"}}):
        borrowers, before = borrow_all(cluster), metric(cluster, "migwarden_borrowers_evicted_total")
        running(cluster, gpu_pod(tier, LARGE))
    assert names_in(cluster, "borrower") == sorted(borrowers[:3])
    assert (metric(cluster, "migwarden_borrowers_evicted_total") > before) == (tier == "polite")


def test_several_owners_each_get_their_slice_although_more_borrowers_are_waiting(cluster):
    borrow_all(cluster)
    for _ in range(2):
        wait_until_stuck(cluster, cluster.api.create(gpu_pod("borrower", LARGE, borrows=True)).check())
    for owner in [cluster.api.create(gpu_pod("polite", LARGE, count)).check() for count in (1, 2)]:
        running(cluster, owner)
    assert sum(each["status"]["phase"] == "Running" for each in cluster.api.list("Pod", "borrower")) == 1


def test_an_owner_evicts_once_and_new_borrowers_of_its_kind_wait_meanwhile(cluster):
    borrowers = borrow_all(cluster)
    # The controller cannot see that no node will ever do.
    term = {"labelSelector": {"matchLabels": {"absent": "pod"}}, "topologyKey": "kubernetes.io/hostname"}
    affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    owner = cluster.api.create(gpu_pod("polite", LARGE, affinity=affinity)).check()
    cluster.wait_until(lambda: len(names_in(cluster, "borrower")) == 3, "an eviction")
    refused = cluster.api.create(gpu_pod("borrower", LARGE, borrows=True)).message
    assert (codes_in(refused), "giving that kind back" in refused) == (["borrow-over-limit"], True)
    running(cluster, gpu_pod("borrower", MEDIUM, borrows=True))
    # Another granted pod takes the freed slice, so the first owner lacks room again.
    running(cluster, gpu_pod("polite", LARGE))
    time.sleep(3)
    assert set(borrowers[:3]) < set(names_in(cluster, "borrower"))
    cluster.api.delete(owner).check()
    cluster.wait_until(
        lambda: cluster.api.create(gpu_pod("borrower", LARGE, borrows=True), dry_run=True).ok, "borrowing"
    )


def test_nobody_is_evicted_for_a_borrower_or_for_an_owner_that_the_node_could_not_take(cluster):
    granted = [running(cluster, gpu_pod("polite", LARGE))["metadata"]["name"]]
    borrowers = [running(cluster, gpu_pod("borrower", LARGE, borrows=True))["metadata"]["name"] for _ in range(3)]
    waiting = [
        gpu_pod("borrower", LARGE, borrows=True),
        gpu_pod("polite", LARGE, nodeSelector={"kubernetes.io/hostname": "a100"}),
        gpu_pod("polite", LARGE, requests={"cpu": "300"}),
    ]
    for each in waiting:
        wait_until_stuck(cluster, cluster.api.create(each).check())
    # Several of the controller's rounds.
    time.sleep(3)
    assert {*granted, *borrowers} < {*names_in(cluster, "polite"), *names_in(cluster, "borrower")}


def test_a_borrower_cannot_linger(cluster):
    document = gpu_pod("borrower", LARGE, borrows=True, terminationGracePeriodSeconds=600)
    stored = running(cluster, document)
    assert (stored["spec"]["terminationGracePeriodSeconds"], stored["spec"]["priority"]) == (30, -100)
    cluster.api.apply(document).check()
    with paused(cluster, "kubelet"):
        cluster.api.request(
            "DELETE", cluster.api.path("Pod", stored["metadata"]["name"], "borrower"), gracePeriodSeconds="9999"
        )
        cluster.wait_until(
            lambda: cluster.api.get(stored).body["metadata"]["deletionGracePeriodSeconds"] == 30, "haste"
        )


def test_where_no_borrow_applies_the_class_counts_against_the_grant(cluster):
    running(cluster, gpu_pod("speech", count=2, borrows=True))
    assert codes_in(cluster.api.create(gpu_pod("speech")).message) == ["gpu-over-grant"]


def workload(kind, name, count=3, namespace="class", **metadata):
    made = workloads.workload(kind, name, namespace, gpu_pod(namespace)["spec"])
    spec = made["spec"]["jobTemplate"]["spec"] if kind == "CronJob" else made["spec"]
    spec["template"]["metadata"] |= metadata
    spec |= dict.fromkeys(
        ("parallelism", "completions") if "Job" in kind else ("replicas",) * (kind != "DaemonSet"), count
    )
    return made


def people_in(cluster, namespace="class"):
    return sorted(
        each["metadata"].get("annotations", {}).get(PERSON, "") for each in cluster.api.list("Pod", namespace)
    )


@pytest.mark.parametrize(
    "kind", ["Job", "Deployment", "StatefulSet", "ReplicaSet", "DaemonSet", "ReplicationController"]
)
def test_a_workload_gets_nobody_past_their_cap(cluster, kind):
    user_a, name = As(cluster, "user_a"), kind.lower()
    user_a.create(gpu_pod("class")).check()
    applied = user_a.create(workload(kind, name, annotations={PERSON: "user_b"}))
    assert applied.ok
    assert kind == "DaemonSet" or "only 2 of its 3 pods fit projects.class.perUser.slices." in applied.warnings[0]

    def was_refused():
        events = cluster.api.list("Event", "class")
        return any(
            own["involvedObject"].get("name", "").startswith(name) and "user-over-limit" in own["message"]
            for own in events
        )

    cluster.wait_until(lambda: was_refused() and len(people_in(cluster)) > 1, "a refusal")
    As(cluster, "user_b").create(gpu_pod("class", count=2)).check()
    assert people_in(cluster) == ["user_a", "user_a", "user_b"]


def test_the_person_cannot_be_chosen_or_changed(cluster):
    user_a, user_b = As(cluster, "user_a"), As(cluster, "user_b")
    forged = gpu_pod(
        "class", annotations={PERSON: "user_b"}, labels={"hub.jupyter.org/username": "user_b"}, schedulerName="none"
    )
    stored = user_a.create(forged).check()
    assert stored["metadata"]["annotations"][PERSON] == "user_a"
    assert codes_in(user_a.patch(stored, {"metadata": {"annotations": {PERSON: "user_b"}}}).message) == [
        "person-mismatch"
    ]
    assert (
        user_a.patch(stored, {"metadata": {"annotations": None}}).check()["metadata"]["annotations"][PERSON] == "user_a"
    )

    def template_of(answer):
        return answer.check()["spec"]["jobTemplate"]["spec"]["template"]["metadata"].get("annotations", {})

    assert template_of(user_a.create(workload("CronJob", "nightly"))) == {PERSON: "user_a"}
    assert template_of(user_b.replace(workload("CronJob", "nightly", annotations={PERSON: "x", "a": "b"}))) == {
        PERSON: "user_a",
        "a": "b",
    }
    # A ServiceAccount's workload is nobody's, whoever edits it later.
    assert template_of(As(cluster, HUB).create(workload("CronJob", "robot", annotations={PERSON: "user_a"}))) == {}
    assert template_of(user_b.replace(workload("CronJob", "robot", count=1))) == {}


def test_whoever_first_gives_a_workload_a_gpu_is_its_person(cluster):
    with_gpu, without = (workload("Deployment", "later", count=0) for _ in range(2))
    without["spec"]["template"]["spec"]["containers"] = [container()]
    assert "annotations" not in As(cluster, "user_a").create(without).check()["spec"]["template"]["metadata"]
    assert As(cluster, "user_b").replace(with_gpu).check()["spec"]["template"]["metadata"]["annotations"] == {
        PERSON: "user_b"
    }


def test_a_hubs_pods_count_by_its_label_and_an_operators_against_the_project_alone(cluster):
    hub = As(cluster, HUB)
    hub.create(gpu_pod("class", count=2, labels={"hub.jupyter.org/username": "user_a"})).check()
    hub.create(gpu_pod("class", count=5, annotations={PERSON: "user_b"})).check()
    refused = As(cluster, "user_a").create(gpu_pod("class")).message
    assert (codes_in(refused), people_in(cluster)) == (["user-over-limit"], ["", "user_a"])
    assert 'one person may hold 2 slices in project "class", of which the pods of "user_a" hold 2' in refused


def test_observe_mode_warns_of_a_persons_cap(cluster):
    assert not any(
        "would deny" in warning for warning in As(cluster, "user_a").create(gpu_pod("watched", GPU)).warnings
    )

    def warnings_for(person):
        answer = As(cluster, person).create(gpu_pod("watched", GPU), dryRun="All")
        return answer.check() and "".join(answer.warnings)

    cluster.wait_until(lambda: "would deny this pod: user-over-limit" in warnings_for("user_a"), "a warning")
    assert "would deny" not in warnings_for("user_b")


def test_a_pod_past_its_time_limit_is_stopped_and_its_gpu_is_free(cluster):
    answer = cluster.api.create(gpu_pod("timed", GPU, kind="interactive"))
    assert answer.warnings == ["This pod will be stopped 2s after it starts. That cannot be extended later."]
    cluster.wait_until(
        lambda: cluster.api.get(answer.body).body["status"].get("reason") == "DeadlineExceeded", "its end"
    )
    cluster.wait_until(lambda: cluster.api.create(gpu_pod("timed", GPU), dry_run=True).ok, "the GPU")
    assert codes_in(cluster.api.create(gpu_pod("timed", GPU, activeDeadlineSeconds=3601)).message) == ["workload-max"]
    second = running(cluster, gpu_pod("timed", GPU))
    assert second["spec"]["activeDeadlineSeconds"] == 3600
    assert [cluster.api.patch(second, {"spec": {"activeDeadlineSeconds": end}}).status for end in (3601, None)] == [
        422
    ] * 2


def test_an_evicted_pod_of_a_job_ends_as_failed(cluster):
    job = cluster.api.create(workload("Job", "evicted", count=1)).check()
    (pod,) = cluster.wait_until(lambda: cluster.api.list("Pod", "class"), "its pod")
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": running(cluster, pod)["metadata"]["name"]},
    }
    cluster.api.request(
        "POST", cluster.api.path("Pod", pod["metadata"]["name"], "class") + "/eviction", eviction
    ).check()
    cluster.wait_until(
        lambda: not cluster.api.get(pod).ok and cluster.api.get(job).body["status"].get("failed"), "its end"
    )


def test_the_commands_and_metrics_show_the_caps(cluster, tmp_path):
    for document in (
        gpu_pod("vision", MEDIUM),
        gpu_pod("vision"),
        gpu_pod("vision", borrows=True),
        gpu_pod("speech", count=2),
    ):
        running(cluster, document)
    As(cluster, "user_a").create(gpu_pod("class")).check()
    refused = cluster.api.create(gpu_pod("vision")).message
    assert codes_in(refused) == ["department-over-limit"]
    assert "of which its projects hold 5" in refused
    assert "speech" not in refused
    assert "if you borrow, with priorityClassName: gpu-borrowed" in refused
    cluster.wait_until(lambda: metric(cluster, "migwarden_slices_used") == 2 * 6, "both replicas' counts")
    assert metric(cluster, "migwarden_gpus_borrowed", resource=SMALL) == 2

    def run(*arguments, **changes):
        (tmp_path / "policy.yaml").write_text(policy_text(**SECTIONS | changes))
        return invoke(*arguments, "--kubeconfig", cluster.kubeconfig, folder=tmp_path).stdout

    rows = {" ".join(line.split()) for line in run("usage").splitlines()}
    assert {"vision science slices 4 3 0 1 of 2", "science slices 40 6 5 5", "class user_a slices 2 1"} <= rows, rows
    tighter = {"science": {"gpuLimit": {"slices": 4}}}
    findings = [
        own for own in json.loads(run("audit", "-o", "json", departments=tighter)) if own["code"] == "over-quota"
    ]
    assert [(own["name"], own["subjects"], own["excess"]) for own in findings] == [
        ("science", ["gpuLimit/slices"], "1")
    ]
    two = workload("Job", "two", count=2, namespace="vision")
    two["spec"]["template"]["spec"]["priorityClassName"] = names.BORROWED_CLASS
    (tmp_path / "job.json").write_text(json.dumps(two))
    assert "projects.vision.borrow has room for 1 of its 2 pods" in run("check", "job.json", "--live", "-o", "json")


def test_while_the_service_is_down_no_workload_gets_round_a_persons_cap(cluster):
    user_a = As(cluster, "user_a")
    stamped = user_a.create(workload("Deployment", "before", count=0)).check()
    plain = workload("Deployment", "plain", count=0)
    plain["spec"]["template"]["spec"]["containers"] = [container()]
    with service_down(cluster):
        refused = [
            *(
                user_a.create(workload(kind, "new"))
                for kind in ("Job", "CronJob", "Deployment", "ReplicationController")
            ),
            user_a.replace(workload("Deployment", "before", count=0)),
            user_a.create(plain).check() and user_a.replace(workload("Deployment", "plain", count=0)),
            As(cluster, HUB).create(workload("CronJob", "forged", annotations={PERSON: "user_b"})),
        ]
        assert ["failed calling webhook" in answer.message for answer in refused] == [True] * 7
        user_a.patch(stamped, {"spec": {"minReadySeconds": 1}}).check()
        user_a.create(workload("CronJob", "elsewhere", namespace="speech")).check()
        As(cluster, HUB).create(workload("CronJob", "robot")).check()


def test_a_loan_starts_and_ends_with_no_deploy_and_its_end_evicts_nothing(cluster):
    start = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=15)
    days = {"start": start.isoformat(), "until": (start + timedelta(seconds=10)).isoformat()}
    loan = {"to": "speech", "from": "vision", "gpus": {"slices": 2}, "reason": "A deadline"} | days
    apply_policy(cluster, policy_text(**SECTIONS, loans=[loan]), replicas=2)

    def verdicts():
        asked = (gpu_pod("speech", count=3), gpu_pod("vision", count=3))
        return [cluster.api.create(each, dry_run=True).message for each in asked]

    early, lender = verdicts()
    if datetime.now(UTC) < start:
        assert (f"There will be room from {start:%Y-%m-%dT%H:%M:%SZ}, when a loan starts" in early, lender) == (
            True,
            "",
        )
    cluster.wait_until(lambda: verdicts()[0] == "", "the loan")
    assert datetime.now(UTC) >= start
    assert "granted 2 slices while its loans run" in verdicts()[1]
    lent = running(cluster, gpu_pod("speech", count=3))
    cluster.wait_until(lambda: "gpu-over-grant" not in verdicts()[1], "its end")
    assert datetime.now(UTC) >= start + timedelta(seconds=10)
    assert "is granted 2 slices, of which its pods hold 3" in cluster.api.create(gpu_pod("speech")).message
    assert "deletionTimestamp" not in cluster.api.get(lent).check()["metadata"]
