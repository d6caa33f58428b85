"""Three replicas and a real API server."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import deepcopy

import pytest

from migwarden import names
from migwarden.sandbox.client import ApiError
from tests.builders import MEDIUM, SMALL, policy_text, quota
from tests.cases import codes_in
from tests.probes import apply_policy, existing, metric
from tests.sharing import As, gpu_pod, open_to_everyone

PLENTY = {"gpus": {"1g.12gb": 500}}
# For each cap: its denial code, and projects whose pods share its seven places.
CAPS = {
    "grant": ("gpu-over-grant", [{"gpus": {"1g.12gb": 7}}]),
    "slices": ("gpu-over-grant", [{"gpus": {"slices": 11, "1g.12gb": "any", "2g.24gb": "any"}}]),
    "loan": ("gpu-over-grant", [{"gpus": {"1g.12gb": 3}, "borrow": {"1g.12gb": 500}}]),
    "limit": ("department-over-limit", [PLENTY] * 3),
    "user": ("user-over-limit", [PLENTY | {"perUser": {"slices": 7}}]),
    "borrow": ("borrow-over-limit", [PLENTY | {"borrow": {"1g.12gb": 7}}]),
}
ROUNDS = ("calm", "stormy")
HOMES = {(cap, run): [f"{run}-{cap}-{n}" for n in range(len(CAPS[cap][1]))] for cap in CAPS for run in ROUNDS}
POLICY = policy_text(
    tiers={"t": {"priority": 1}},
    departments={run: {"gpuLimit": {"1g.12gb": 7}} for run in ROUNDS},
    projects={
        **{
            home: project | ({"department": run} if cap == "limit" else {})
            for (cap, run), homes in HOMES.items()
            for home, project in zip(homes, CAPS[cap][1], strict=True)
        },
        # With `borrow`, the ResourceQuota is no help.
        **{name: {"gpus": {"1g.12gb": 1}, "borrow": {"1g.12gb": 9}} for name in ("one", "lost", "quota")},
        "labelled": {"tier": "t", "gpus": {"1g.12gb": 1}},
    },
    loans=[{"to": f"{run}-loan-0", "gpus": {"1g.12gb": 4}, "until": "2099-01-01", "reason": "r"} for run in ROUNDS],
)


@pytest.fixture(scope="module")
def cluster(sandbox):
    apply_policy(sandbox, POLICY, replicas=3)
    sandbox.wait_for_service()
    open_to_everyone(sandbox)
    for home in (*(home for homes in HOMES.values() for home in homes), "one", "lost", "quota"):
        sandbox.create_namespace(home)
    return sandbox


def wanted(cap, run, number):
    homes = HOMES[cap, run]
    # No scheduler takes them, since only admission matters here.
    return gpu_pod(homes[number % len(homes)], borrows=cap == "borrow", schedulerName="none")


def leave_five_places(cluster, cap, run):
    for number in range(2):
        As(cluster, "user_a").create(wanted(cap, run, number)).check()
        if cap == "slices":
            As(cluster, "user_a").create(gpu_pod(HOMES[cap, run][0], MEDIUM, schedulerName="none")).check()


def taken_of_five(cluster, cap, run):
    """From one list, since pods come and go."""
    pods = [each for each in cluster.api.list("Pod") if each["metadata"]["namespace"] in HOMES[cap, run]]
    return sum(SMALL in each["spec"]["containers"][0]["resources"]["limits"] for each in pods) - 2


def on_each_replica(cluster, name):
    return [line for text in cluster.service_metrics().values() for line in text.splitlines() if line.startswith(name)]


@pytest.mark.parametrize("cap", CAPS)
def test_a_hundred_pods_at_once_take_exactly_the_last_five_places(cluster, cap):
    leave_five_places(cluster, cap, "calm")
    start = threading.Barrier(100)

    def create(number):
        start.wait()
        return As(cluster, "user_a").create(wanted(cap, "calm", number))

    with ThreadPoolExecutor(100) as pool:
        answers = list(pool.map(create, range(100)))
    assert [codes_in(answer.message) for answer in answers if not answer.ok] == [[CAPS[cap][0]]] * 95
    assert taken_of_five(cluster, cap, "calm") == 5


def test_all_three_replicas_have_answered_those_pods(cluster):
    denied = on_each_replica(cluster, 'migwarden_decisions_total{decision="denied",webhook="validate"}')
    assert [float(line.split()[-1]) > 0 for line in denied] == [True] * 3


def test_a_dry_run_and_a_pod_without_a_gpu_write_nothing(cluster):
    ledger = cluster.api.path("ConfigMap", names.LEDGER_CONFIG_MAP, names.NAMESPACE)
    cluster.wait_until(lambda: metric(cluster, "migwarden_ledger_reservations") == 0, "a quiet ledger")
    before = cluster.api.get(ledger).check()
    for _ in range(3):
        cluster.api.create(gpu_pod("one"), dry_run=True).check()
        cluster.api.create(gpu_pod("one", count=0)).check()
    assert cluster.api.get(ledger).check() == before


def test_a_pod_that_a_quota_refuses_holds_no_place(cluster):
    with existing(cluster, quota({"pods": 0}, namespace="quota")):
        cluster.wait_until(lambda: not cluster.api.create(gpu_pod("quota"), dry_run=True).ok, "the quota")
        said = cluster.api.create(gpu_pod("quota"), dry_run=True).message.partition("is forbidden: ")[2]
        cluster.wait_until(lambda: cluster.api.read("ResourceQuota", "by-hand", "quota")["status"], "its status")
        assert cluster.api.create(gpu_pod("quota")).message.endswith(f"kubernetes-quota: {said}")
    cluster.wait_until(lambda: cluster.api.create(gpu_pod("quota")).ok, "the slice", 20)


def test_a_pod_that_comes_through_two_webhooks_counts_once(cluster):
    cluster.create_namespace("labelled", {"tier": "t"})
    cluster.api.create(gpu_pod("labelled")).check()


def test_a_finished_pod_frees_its_place_and_a_retry_under_one_name_needs_only_one(cluster):
    first = cluster.api.create(gpu_pod("one", schedulerName="none")).check()
    assert codes_in(cluster.api.create(gpu_pod("one")).message) == ["gpu-over-grant"]
    namesake = gpu_pod("one", schedulerName="none")
    namesake["metadata"]["name"] = first["metadata"]["name"]
    assert cluster.api.create(namesake).status == 409
    cluster.api.delete(first, now=True).check()
    # The reservation of the refused attempt is still there.
    second = cluster.api.create(namesake).check()
    cluster.api.create(other := gpu_pod("one", borrows=True, schedulerName="none")).check()
    cluster.api.patch(other, {"status": {"phase": "Succeeded"}}, subresource="status").check()
    cluster.wait_until(lambda: cluster.api.create(gpu_pod("one", count=9, borrows=True), dry_run=True).ok, "room")
    assert second["metadata"]["uid"] != first["metadata"]["uid"]


def test_faults_let_no_sixth_pod_in_and_all_five_get_in_afterwards(cluster):
    stop, most = threading.Event(), dict.fromkeys(CAPS, 0)
    for cap in CAPS:
        leave_five_places(cluster, cap, "stormy")

    def keep_asking(cap, number):
        while not stop.wait(0.3):
            with suppress(ApiError):
                if (answer := As(cluster, "user_a").create(wanted(cap, "stormy", number))).ok:
                    # So that the last places are fought over again and again. Counted first, so that it hides nothing.
                    with counting[cap]:
                        most[cap] = max(most[cap], taken := taken_of_five(cluster, cap, "stormy"))
                        if taken > 3:
                            cluster.api.delete(answer.body, now=True)

    def edit_quotas(edit):
        for home in (home for cap in CAPS for home in HOMES[cap, "stormy"]):
            edit(cluster.api.path("ResourceQuota", names.PROJECT_QUOTA, home))

    counting = {cap: threading.Lock() for cap in CAPS}
    with ThreadPoolExecutor(100) as pool:
        asking = [pool.submit(keep_asking, list(CAPS)[number % 6], number // 6) for number in range(100)]
        try:
            cluster.wait_until(lambda: min(most.values()) > 3, "the fight to begin")
            for replica in list(cluster.service_pids())[:2]:
                cluster.kill_replica(replica)
                edit_quotas(cluster.api.delete)
                edit_quotas(lambda path: cluster.api.patch(path, {"spec": {"hard": {f"requests.{SMALL}": "9000"}}}))
            cluster.restart_api_server()
            edit_quotas(cluster.api.delete)
            cluster.wait_for_service()
        finally:
            stop.set()
    for future in asking:
        future.result()
    assert max(most.values()) <= 5, most

    def are_full():
        for cap in CAPS:
            As(cluster, "user_a").create(wanted(cap, "stormy", 0))
        taken = [taken_of_five(cluster, cap, "stormy") for cap in CAPS]
        assert max(taken) <= 5
        return taken == [5] * len(CAPS)

    cluster.wait_until(are_full, "every place to be taken", 240)
    assert are_full()


def test_a_damaged_or_deleted_ledger_lets_nothing_in_and_mends_itself(cluster):
    ledger = cluster.api.path("ConfigMap", names.LEDGER_CONFIG_MAP, names.NAMESPACE)

    def verdict():
        return codes_in(cluster.api.create(gpu_pod("lost"), dry_run=True).message)

    def loss():
        stored = cluster.api.get(ledger)
        return stored.ok and '"loss"' in (text := stored.body.get("data", {}).get("ledger.json", "")) and text

    cluster.wait_until(lambda: verdict() == [], "a free slice")
    backup = deepcopy(cluster.api.get(ledger).check())
    for damage in (
        lambda: cluster.api.patch(ledger, {"data": {"ledger.json": "{}"}}),
        lambda: cluster.api.patch(ledger, {"data": {"ledger.json": "nonsense"}, "immutable": True}),
        lambda: cluster.api.patch(ledger, {"data": None}),
        lambda: cluster.api.patch(ledger, {"metadata": {"managedFields": [{}]}}),
        lambda: cluster.api.patch(ledger, {"data": backup["data"]}),
        lambda: cluster.api.delete(ledger),
    ):
        before = loss()
        damage().check()
        cluster.wait_until(lambda: loss() not in (False, before), "the ledger to be made anew")  # noqa: B023
        assert codes_in(cluster.api.create(gpu_pod("lost")).message) == ["try-again"]
        cluster.api.create(gpu_pod("lost", count=0), dry_run=True).check()
    # Replicas that start now have never seen it.
    cluster.scale_service(0)
    cluster.api.delete(ledger).check()
    cluster.scale_service(2)
    cluster.wait_until(lambda: verdict() == ["try-again"], "the new replicas", 20)
    assert metric(cluster, "migwarden_ledger_lost") == 2
    cluster.wait_until(lambda: cluster.api.create(gpu_pod("lost")).ok, "the ledger to mend", 180)
    assert codes_in(cluster.api.create(gpu_pod("lost")).message) == ["gpu-over-grant"]
