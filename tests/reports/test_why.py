"""`why`, with the real scheduler and a token that has only `edit` in one namespace."""

import json
import os
import sys
from pathlib import Path

import pytest

from migwarden import names
from migwarden.cluster.questions import ANSWER
from migwarden.programs import run
from migwarden.sandbox import tools
from migwarden.sandbox.base import is_ready
from tests.builders import GPU, MEDIUM, SMALL, pod, policy_text, quota
from tests.cases import A100, H100, PRODUCT
from tests.cli.invoke import invoke
from tests.dra import claim, pod_using, request, template
from tests.probes import apply_policy, existing, metric, paused, service_down
from tests.sharing import As, editor_of, gpu_pod, running
from tests.workloads import plain, workload

LARGE, ABSENT = "nvidia.com/mig-3g.47gb", "nvidia.com/mig-7g.94gb"
SECTIONS = {
    "cluster": {"gpus": {}, "contact": "#gpu-help", "exclude": ["secret-excluded"]},
    "tiers": {"t": {"priority": 10}, "polite": {"priority": 10, "preempts": False}},
    "nodePools": {"h100": {"selector": {PRODUCT: H100}}},
    "departments": {"science": {"gpuLimit": {"slices": 40}}, "secret-department": {}},
    "projects": {
        "lab": {
            "tier": "t",
            "department": "science",
            "gpus": {"1g.12gb": 2, "2g.24gb": 7, "3g.47gb": 1, "7g.94gb": 1, "2g.10gb": 5, "gpu": 1},
            "borrow": {"3g.47gb": 4},
            "workloads": {"all": {"rules": {"runtime": {"max": "2h"}}}},
        },
        "class": {"tier": "t", "department": "science", "gpus": {"slices": 7, "1g.12gb": "any", "3g.47gb": "any"}}
        | {"perUser": {"slices": 4}, "nodePools": ["h100"]},
        "secret-rival": {"tier": "t", "department": "science", "gpus": {"3g.47gb": 4, "2g.10gb": 4, "1g.12gb": 3}},
        "secret-polite": {"tier": "polite", "department": "secret-department", "gpus": {"3g.47gb": 4}},
    },
    "loans": [{"to": "class", "from": "secret-rival", "gpus": {"1g.12gb": 1}, "until": "2099-01-01", "reason": "r"}],
    "exceptions": [{"namespace": "secret-rival", "rule": "priority", "until": "2099-01-01", "reason": "secret"}],
}


@pytest.fixture(scope="module")
def deployed(sandbox, tmp_path_factory):
    apply_policy(sandbox, policy_text(**SECTIONS))
    for name in SECTIONS["projects"]:
        sandbox.create_namespace(name)
    sandbox.editor = editor_of(sandbox, "lab", tmp_path_factory.mktemp("editor"))
    return sandbox


@pytest.fixture
def cluster(deployed):
    yield deployed
    api = deployed.api

    def is_empty():
        kinds = ("CronJob", "Job", "Deployment", "StatefulSet", "ReplicaSet", "Pod", "ResourceClaim")
        left = [each for kind in kinds for each in api.list(kind) if each["metadata"]["namespace"] != names.NAMESPACE]
        for each in left:
            api.delete(each, now=True)
        used = (each["status"]["used"].values() for each in api.list("ResourceQuota"))
        return (
            not left
            and not metric(deployed, "migwarden_ledger_reservations")
            and all(set(values) <= {"0"} for values in used)
        )

    deployed.wait_until(is_empty, "an empty cluster", 120)


@pytest.fixture
def migwarden(cluster, tmp_path):
    def call(*arguments, kubeconfig=cluster.editor):
        return invoke(*arguments, "--kubeconfig", kubeconfig, folder=tmp_path)

    return call


@pytest.fixture
def why(cluster, migwarden):
    def until(name, *codes):
        """Its causes by code, once they are these."""
        last = []

        def causes():
            done = migwarden("why", name, "-o", "json")
            last[:] = [done]
            found = json.loads(done.stdout)["causes"] if done.returncode != 2 else []
            return {cause["code"] for cause in found} == set(codes) and {cause["code"]: cause for cause in found}

        try:
            found = cluster.wait_until(causes, f"{name} to be {codes}", 40)
        except Exception:
            pytest.fail(f"{last[0].stdout}{last[0].stderr}")
        assert "secret" not in last[0].stdout + last[0].stderr
        until.status = last[0].returncode
        return found

    return until


def made(cluster, document):
    return cluster.api.create(document).check()


def spec(*arguments, **fields):
    return gpu_pod("lab", *arguments, **fields)["spec"]


def with_two_of_three_pods(cluster, kind, name):
    """The third can be refused before the second is stored."""
    created = made(cluster, workload(kind, name, "lab", spec(), replicas=3))
    cluster.wait_until(lambda: sum(map(is_ready, cluster.api.list("Pod", "lab"))) == 2, "two pods", 120)
    return created


def fill(cluster, namespace="secret-rival", count=4):
    return [made(cluster, gpu_pod(namespace, LARGE, nodeSelector={PRODUCT: H100})) for _ in range(count)]


def test_refused_by_the_policy_and_no_longer_once_it_fits(cluster, why):
    deployment = with_two_of_three_pods(cluster, "Deployment", "web")
    causes = why("deploy/web", "refused-by-policy", "running")
    assert causes["refused-by-policy"]["message"].startswith("gpu-over-grant: ")
    assert "projects.lab.gpus" in causes["refused-by-policy"]["message"]
    assert (len(causes["running"]["objects"]), why.status) == (2, 1)
    cluster.api.patch(deployment, {"spec": {"replicas": 2}}).check()
    why("deployments.apps/web", "running")
    assert why.status == 0


def test_a_pod_that_was_refused_and_so_never_existed(cluster, why):
    refused = gpu_pod("lab", "nvidia.com/mig-1g.10gb")
    assert not cluster.api.create(refused).ok
    cause = why(refused["metadata"]["name"], "refused-by-policy")["refused-by-policy"]
    assert (cause["message"].partition(":")[0], cause["way_out"].endswith("create it again.")) == (
        "mig-not-granted",
        True,
    )


@pytest.mark.parametrize("gpus", [0, 1])
def test_refused_by_kubernetes(cluster, why, gpus):
    with existing(cluster, quota({"pods": 0}, namespace="lab")) as full:
        cluster.wait_until(lambda: cluster.api.get(full).check()["status"].get("hard"), "the quota")
        with existing(cluster, workload("StatefulSet", f"db-{gpus}", "lab", spec(count=gpus))):
            cause = why(f"sts/db-{gpus}", "refused-by-kubernetes")["refused-by-kubernetes"]
    assert 'the ResourceQuota "by-hand"' in cause["message"]
    assert "kubectl describe quota" in cause["way_out"]


def test_waiting_for_a_device_that_is_taken(cluster, why):
    # The DRA node has one too, which only a claim can get.
    rivals = [running(cluster, each) for each in fill(cluster)]
    cron_job = made(cluster, workload("CronJob", "nightly", "lab", spec(LARGE)))
    assert "0 0 1 1 *" in why("cj/nightly", "held")["held"]["message"]
    cluster.kubectl("create", "job", "now", "--from", f"cronjob/{cron_job['metadata']['name']}", "-n", "lab")
    cause = why("cronjob/nightly", "gpus-taken")["gpus-taken"]
    assert "have 4 x 3g.47gb, of which 0 are free" in cause["message"]
    assert (cause["way_out"].startswith("Wait"), SMALL in cause["way_out"], ABSENT in cause["way_out"]) == (
        True,
        True,
        False,
    )
    cluster.api.delete(rivals[0], now=True)
    why("cronjob/nightly", "running")


@pytest.mark.parametrize(
    ("wanted", "way_out"),
    [
        (spec(ABSENT), "Waiting will not help: ask #gpu-help"),
        (spec(MEDIUM, 7), "Ask for fewer in each pod."),
        (spec(SMALL, nodeSelector={PRODUCT: A100}), "Loosen the pod's nodeSelector"),
    ],
)
def test_waiting_for_a_device_that_no_node_offers(cluster, why, wanted, way_out):
    made(cluster, workload("Job", "train", "lab", wanted))
    assert way_out in why("job/train", "gpus-not-offered")["gpus-not-offered"]["way_out"]


def test_a_free_gpu_is_not_blamed_for_what_else_is_short(cluster, why):
    made(cluster, workload("Job", "huge", "lab", spec(GPU, requests={"cpu": "999"})))
    assert "Insufficient cpu" in why("job/huge", "unschedulable")["unschedulable"]["message"]


def test_claims_are_followed_too(cluster, why):
    for _ in range(4):
        running(cluster, pod_using(made(cluster, template("secret-rival", request("2g.10gb")))))
    shared = made(cluster, claim("lab", request("2g.10gb")))
    made(cluster, workload("Deployment", "served", "lab", pod_using(shared)["spec"]))
    for name in ("deployment/served", f"resourceclaim/{shared['metadata']['name']}"):
        assert "4 x 2g.10gb, of which 0 are free" in why(name, "gpus-taken")["gpus-taken"]["message"]
    made(
        cluster, workload("Job", "large", "lab", pod_using(made(cluster, template("lab", request("7g.94gb"))))["spec"])
    )
    why("job/large", "gpus-not-offered")


@pytest.mark.parametrize("owner", ["secret-rival", "secret-polite"], ids=["by the scheduler", "by the controller"])
def test_evicted_as_a_borrower(cluster, why, owner):
    for each in fill(cluster, owner, 2):
        running(cluster, each)
    alone = running(cluster, gpu_pod("lab", LARGE, borrows=True))["metadata"]["name"]
    made(cluster, workload("Deployment", f"for-{owner[7:]}", "lab", spec(LARGE, borrows=True)))
    why(f"deploy/for-{owner[7:]}", "running")
    for each in fill(cluster, owner, 2):
        running(cluster, each)
    cause = why(f"pod/{alone}", "evicted-borrower")["evicted-borrower"]
    assert cluster.api.read("Pod", alone, "lab") is None
    assert "remove priorityClassName: gpu-borrowed" in cause["way_out"]
    assert "1 x 3g.47gb" in cause["way_out"]
    assert (
        "borrower gets only"
        in why(f"deploy/for-{owner[7:]}", "evicted-borrower", "gpus-taken")["gpus-taken"]["way_out"]
    )


def test_a_statefulset_shows_the_eviction_of_its_pods_namesake(cluster, why):
    made(cluster, workload("StatefulSet", "kept", "lab", spec(LARGE, borrows=True)))
    why("sts/kept", "running")
    for each in fill(cluster):
        running(cluster, each)
    assert why("sts/kept", "evicted-borrower", "gpus-taken")["evicted-borrower"]["objects"] == ["pod/kept-0"]


def test_a_workload_that_lacks_pods_is_not_called_running_when_its_events_have_expired(cluster, why):
    with_two_of_three_pods(cluster, "ReplicaSet", "short")
    why("rs/short", "refused-by-policy", "running")
    with paused(cluster, "kube-controller-manager"):
        cluster.wait_until(
            lambda: cluster.kubectl("delete", "events", "--all", "-n", "lab").stdout.startswith("No"), "no Event"
        )
        assert why("rs/short", "unknown", "running")["unknown"]["message"].startswith("It has 2 of its 3 pods.")
    assert why.status == 1


def test_a_claim_that_is_refused_or_has_its_device_already(cluster, why):
    first, second = (made(cluster, template("lab", request("3g.47gb"))) for _ in range(2))
    running(cluster, pod_using(first))
    too_many = made(cluster, claim("lab", request("2g.10gb", count=4)))
    running(cluster, pod_using(too_many))
    huge = pod_using(too_many)
    huge["spec"]["containers"][0]["resources"]["requests"] = {"cpu": "999"}
    why(made(cluster, huge)["metadata"]["name"], "unschedulable")
    made(cluster, workload("Job", "claiming", "lab", pod_using(second)["spec"]))
    assert "gpu-over-grant" in why("job/claiming", "refused-by-policy")["refused-by-policy"]["message"]


def test_stopped_at_its_time_limit(cluster, why):
    made(cluster, workload("Job", "brief", "lab", spec(activeDeadlineSeconds=1), backoffLimit=0))
    cause = why("job/brief", "time-limit", "failed")["time-limit"]
    assert ("activeDeadlineSeconds, 1s" in cause["message"], "of up to 7200 (2h)" in cause["way_out"]) == (True, True)
    old = running(cluster, gpu_pod("lab"))
    cluster.api.patch(old, {"status": {"startTime": "2020-01-01T00:00:00Z"}}, subresource="status").check()
    cause = why(old["metadata"]["name"], "time-limit")["time-limit"]
    assert ("2h" in cause["message"], "ask #gpu-help for an exception" in cause["way_out"]) == (True, True)


def test_any_owner_is_followed_through_those_between(cluster, why, migwarden):
    def owned_by(owner):
        return [
            {key: owner[key] for key in ("apiVersion", "kind")}
            | {key: owner["metadata"][key] for key in ("name", "uid")}
        ]

    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    above = None
    for kind, short in (("Experiment", "exp"), ("Trial", "tr")):
        plural = f"{kind.lower()}s"
        described = {"group": "ml.example", "scope": "Namespaced", "versions": [version]}
        described["names"] = {"kind": kind, "plural": plural, "shortNames": [short]}
        made(
            cluster,
            plain("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.ml.example", spec=described),
        )
        own = plain("ml.example/v1", kind, kind.lower(), "lab")
        own["metadata"] |= {"ownerReferences": owned_by(above)} if above else {}
        collection = f"/apis/ml.example/v1/namespaces/lab/{plural}"
        cluster.wait_until(lambda: cluster.api.get(collection).ok, kind)  # noqa: B023
        above = cluster.api.request("POST", collection, own).check()
    job = workload("Job", "worker", "lab", spec(ABSENT))
    job["metadata"]["ownerReferences"] = owned_by(above)
    made(cluster, job)
    why("trial/trial", "gpus-not-offered")
    hidden = migwarden("why", "experiment", "experiment")
    assert (hidden.returncode, "You may not read Trial" in hidden.stderr) == (2, True)
    rule = {"apiGroups": ["ml.example"], "resources": ["*"], "verbs": ["get"]}
    role = plain("rbac.authorization.k8s.io/v1", "ClusterRole", "ml", rules=[rule])
    role["metadata"]["labels"] = {"rbac.authorization.k8s.io/aggregate-to-edit": "true"}
    made(cluster, role)
    for name in ("exp/experiment", "experiments.ml.example/experiment"):
        why(name, "gpus-not-offered")


def test_without_a_name_it_shows_what_one_may_use_and_what_is_free(cluster, migwarden, tmp_path):
    mine = editor_of(cluster, "class", tmp_path, person="first-user")
    running(cluster, As(cluster, "first-user").create(gpu_pod("class", SMALL, 2)).check())
    for each in (gpu_pod("class", LARGE), gpu_pod("secret-rival", LARGE), gpu_pod("lab", LARGE, borrows=True)):
        running(cluster, each)

    def once_the_borrower_is_seen():
        told = json.loads(migwarden("why", "-o", "json", kubeconfig=mine).stdout)
        return told["offers"][-1]["supply"]["borrowed"] and told

    shown = cluster.wait_until(once_the_borrower_is_seen, "the service's watch")
    assert shown["offers"] == [
        {"resource": SMALL, "room": 2, "room_to_borrow": 0, "supply": {"present": 14, "free": 12, "borrowed": 0}},
        {"resource": LARGE, "room": 0, "room_to_borrow": 0, "supply": {"present": 4, "free": 1, "borrowed": 1}},
    ]
    bounds = {bound["cap"]: (bound["used"], bound["limit"]) for bound in shown["bounds"]}
    assert bounds == {"gpus": (5, 8), "gpuLimit": (8, 40), "perUser": (2, 4)}
    assert "GPUs for first-user in the namespace class" in migwarden("why", kubeconfig=mine).stdout


def test_a_question_stores_nothing_and_tells_nothing_of_another_namespace(cluster):
    made(cluster, gpu_pod("secret-rival", LARGE))
    question = plain("v1", "ConfigMap", "asked", "class")
    question["metadata"]["labels"] = {names.QUESTION_LABEL: "true"}
    with existing(cluster, quota({"configmaps": 0}, namespace="class")):
        answer = cluster.api.create(question, dry_run=True)
    [cause] = answer.body["details"]["causes"]
    assert (cause["reason"], '"1g.12gb":"any"' in cause["message"]) == (ANSWER, True)
    assert ("secret" in cause["message"], '"lab"' in cause["message"]) == (False, False)
    assert cluster.api.read("ConfigMap", "asked", "class") is None
    cluster.wait_until(lambda: cluster.api.create(question).ok, "a real ConfigMap with that label")


def test_explain_usage_and_check_need_no_policy_file_either(cluster, migwarden, tmp_path):
    running(cluster, gpu_pod("lab", SMALL))
    (tmp_path / "pods.json").write_text(json.dumps(pod(gpus={SMALL: 2})))
    explained, used, checked = (
        migwarden(*words, "-o", "json") for words in (["explain"], ["usage"], ["check", "pods.json"])
    )
    (tmp_path / "policy.yaml").write_text(policy_text(**SECTIONS))
    assert json.loads(explained.stdout) == json.loads(migwarden("explain", "lab", "-o", "json").stdout)
    usage = json.loads(used.stdout)
    assert usage["namespaces"] == json.loads(migwarden("usage", "-n", "lab", "-o", "json").stdout)["namespaces"]
    small = next(row for row in usage["profiles"] if row["resource"] == SMALL)
    assert (small["granted"], small["used"], small["present"], used.stderr) == (2, 1, 18, "")
    [verdict] = json.loads(checked.stdout)
    assert ([each["code"] for each in verdict["violations"]], checked.returncode) == (["gpu-over-grant"], 1)


def test_kubectl_runs_it_as_a_plugin(cluster):
    running(cluster, fine := gpu_pod("lab"))
    env = cluster.env | {
        "KUBECONFIG": str(cluster.editor),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}",
    }
    name = fine["metadata"]["name"]
    assert run([tools.program("kubectl"), "migwarden", "why", "pod", name], env=env).stdout == f"Running: pod/{name}\n"


def test_what_cannot_be_told_gets_its_reason(cluster, migwarden, why, tmp_path):
    viewer = editor_of(cluster, "lab", tmp_path, role="view")
    for done, words in (
        (migwarden("why", "job/none"), 'The namespace "lab" has no job/none'),
        (migwarden("why", "job/a/b"), "Name one object"),
        (migwarden("why", "-n", "class"), "Asking takes the role `edit`"),
        (migwarden("why", "job/x", "-n", "class"), "forbidden"),
        (migwarden("why", kubeconfig=viewer), "Asking takes the role `edit`"),
    ):
        assert (done.returncode, words in done.stderr) == (2, True), done.stderr
    with service_down(cluster):
        made(cluster, workload("Job", "early", "lab", spec()))
        assert "service-down" in why("job/early", "refused-by-kubernetes")["refused-by-kubernetes"]["message"]
        assert "It is down" in migwarden("why").stderr
