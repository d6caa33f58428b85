"""Time limits and borrowing, with a real kubelet and the controllers' real identities."""

import json

import pytest

from migwarden.sandbox.base import is_ready
from tests import workloads
from tests.builders import policy_text
from tests.cases import codes_in
from tests.cli.invoke import invoke
from tests.sharing import As, editor_of, gpu_pod, open_to_everyone, running

pytestmark = pytest.mark.kind

LARGE = "nvidia.com/mig-3g.47gb"
PROJECTS = {
    "timed": {"gpus": {"1g.12gb": 1}, "workloads": {"all": {"defaults": {"runtime": "10s"}}}},
    "lender": {"tier": "polite", "gpus": {"3g.47gb": 1}},
    "taker": {"gpus": {"1g.12gb": 5}, "borrow": {"3g.47gb": 4}, "perUser": {"1g.12gb": 1}},
}


@pytest.fixture(scope="module")
def cluster(kind):
    kind.deploy(policy_text(tiers={"polite": {"priority": 1, "preempts": False}}, projects=PROJECTS))
    open_to_everyone(kind)
    for name in PROJECTS:
        kind.create_namespace(name)
    yield kind
    kind.destroy()
    for name in PROJECTS:
        kind.api.delete(kind.api.path("Namespace", name)).check()


def why(cluster, pod, folder):
    kubeconfig = editor_of(cluster, pod["metadata"]["namespace"], folder)
    done = invoke("why", pod["metadata"]["name"], "-o", "json", "--kubeconfig", kubeconfig, folder=folder)
    assert done.stderr == ""
    return [cause["code"] for cause in json.loads(done.stdout)["causes"]]


def test_a_pod_past_its_runtime_is_stopped_and_its_slice_is_free(cluster, tmp_path):
    first = running(cluster, gpu_pod("timed"))
    assert codes_in(cluster.api.create(gpu_pod("timed")).message) == ["gpu-over-grant"]
    cluster.wait_until(lambda: cluster.api.get(first).body["status"].get("reason") == "DeadlineExceeded", "its end", 90)
    cluster.wait_until(lambda: cluster.api.create(gpu_pod("timed"), dry_run=True).ok, "the slice")
    assert why(cluster, first, tmp_path) == ["time-limit"]
    running(cluster, gpu_pod("timed"))


def test_an_owner_that_never_preempts_takes_its_slice_back(cluster, tmp_path):
    borrower = running(cluster, gpu_pod("taker", LARGE, 4, borrows=True))
    running(cluster, gpu_pod("lender", LARGE))
    assert cluster.api.get(borrower).status == 404
    assert why(cluster, borrower, tmp_path) == ["evicted-borrower"]


def test_a_deployment_counts_against_the_person_who_made_it(cluster):
    user_a = As(cluster, "user_a")
    user_a.create(workloads.workload("Deployment", "mine", "taker", gpu_pod("taker")["spec"])).check()
    cluster.wait_until(lambda: any(map(is_ready, cluster.api.list("Pod", "taker", labels="app=mine"))), "its pod", 90)
    assert codes_in(user_a.create(gpu_pod("taker")).message) == ["user-over-limit"]
