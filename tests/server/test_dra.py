"""Dynamic Resource Allocation, with the real scheduler on the sandbox's node that has NVIDIA's DRA driver."""

import json
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest
import yaml

from migwarden import names
from migwarden.sandbox.base import is_ready
from migwarden.sandbox.tools import BUILT_VERSION
from tests import workloads
from tests.builders import GPU, SMALL, pod, policy_text, quota
from tests.cases import codes_in
from tests.cli.invoke import invoke
from tests.dra import ON_DRA, PROFILE, claim, device_class, pod_using, request, template
from tests.generators import SEEDS
from tests.probes import apply_policy, existing, metric, service_down
from tests.sharing import As, gpu_pod, open_to_everyone, running

NVIDIA = "device.driver == 'gpu.nvidia.com'"
IS_MIG = f"{NVIDIA} && device.attributes['gpu.nvidia.com'].type == 'mig'"
SCHEDULERS = {"resource.kubernetes.io/extended-resource-claim": "true"}
UNCOUNTABLE = ["claim-not-countable"]
A100 = {"1g.5gb": 8, "2g.10gb": 4, "3g.20gb": 4}
RANDOM = {"department": "d", "gpus": {"slices": 6, "1g.5gb": 3, "2g.10gb": "any", "3g.20gb": 1}}
SECTIONS = {
    "cluster": {"gpus": {}, "dra": True, "gpuClass": {"name": "gpu-workload", "priority": 5000}},
    "tiers": {"t": {"priority": 10}},
    "nodePools": {"dra": {"selector": ON_DRA["nodeSelector"]}},
    "departments": {"d": {"gpuLimit": {"slices": 9}}},
    "projects": {
        "two": {"gpus": {"1g.12gb": 2}},
        "whole": {"gpus": {"gpu": 1}},
        "example": {"gpus": A100},
        "ruled": {
            "tier": "t",
            "gpus": {"1g.5gb": 4, "2g.10gb": 1},
            "nodePools": ["dra"],
            "perUser": {"slices": 3},
            "workloads": {"all": {"rules": {"profiles": {"options": ["1g.*"]}, "runtime": {"max": "1h"}}}},
        },
        "borrower": {"borrow": {"3g.20gb": 5}},
        "listed": {"gpus": {"1g.5gb": 1}, "deviceClasses": {"mig.nvidia.com": 1}},
        "open": {"gpus": None},
        "watched": {"mode": "observe"},
        "random-a": RANDOM,
        "random-b": RANDOM,
    },
}


@pytest.fixture(scope="module")
def deployed(each_version):
    apply_policy(each_version, policy_text(**SECTIONS), replicas=2)
    each_version.wait_for_service()
    open_to_everyone(each_version)
    for name in SECTIONS["projects"]:
        each_version.create_namespace(name)
    for each in (
        device_class("fast", f"{NVIDIA} && true", resource="example.com/fast"),
        device_class("small", IS_MIG, f"{PROFILE} == '1g.12gb'"),
        device_class("nic.example", "device.driver == 'nic.example'"),
    ):
        each_version.api.create(each).check()
    return each_version


@pytest.fixture
def cluster(deployed):
    yield deployed
    api = deployed.api

    def are_gone():
        for kind in ("Deployment", "ReplicaSet", "Pod", "ResourceClaim"):
            for each in api.list(kind):
                if each["metadata"]["namespace"] in SECTIONS["projects"]:
                    api.delete(each, now=True)
        held = sum(metric(deployed, f"migwarden_gpus_{word}") for word in ("used", "borrowed"))
        is_free = all(used == "0" for own in api.list("ResourceQuota") for used in own["status"]["used"].values())
        ledger = api.read("ConfigMap", names.LEDGER_CONFIG_MAP, names.NAMESPACE)["data"]["ledger.json"]
        return is_free and not (held or api.list("ResourceClaim") or "reclaims" in ledger)

    deployed.wait_until(are_gone, "the pods and claims to go", 150)


def codes(cluster, document):
    return codes_in(cluster.api.create(document, dry_run=True).message)


def made(cluster, document):
    return cluster.api.create(document).check()


def with_extended_resources(cluster):
    return cluster.kubernetes == BUILT_VERSION


def test_one_grant_covers_a_classic_pod_and_a_claim(cluster):
    running(cluster, gpu_pod("two"))
    small = made(cluster, template("two", request("1g.12gb")))
    assert running(cluster, pod_using(small))["spec"]["nodeName"] == "dra"
    for third in (
        gpu_pod("two"),
        claim("two", request("1g.12gb")),
        pod_using(small),
        claim("two", request(of="small")),
    ):
        assert codes(cluster, third) == ["gpu-over-grant"]
    assert codes(cluster, claim("two", request("3g.47gb"))) == ["mig-not-granted"]
    assert codes(cluster, claim("two", request(of="gpu.nvidia.com"))) == ["gpu-not-granted"]


def test_a_shared_claim_counts_once_and_a_finished_pods_claim_frees_its_place(cluster):
    shared = made(cluster, claim("two", request("1g.12gb")))
    for _ in range(2):
        running(cluster, pod_using(shared))
    own = running(cluster, pod_using(made(cluster, template("two", request("1g.12gb")))))
    assert codes(cluster, gpu_pod("two")) == ["gpu-over-grant"]
    running(cluster, pod_using(shared))
    cluster.api.patch(own, {"status": {"phase": "Succeeded"}}, subresource="status").check()
    cluster.wait_until(lambda: cluster.api.create(gpu_pod("two"), dry_run=True).ok, "the place")


def test_four_profiles_on_one_card_for_each_of_four_replicas(cluster):
    requests = map(request, ("1g.5gb", "1g.5gb", "2g.10gb", "3g.20gb"))
    card = made(cluster, template("example", *requests, constraints=[{"matchAttribute": "gpu.nvidia.com/parentUUID"}]))
    made(cluster, workloads.workload("Deployment", "four", "example", pod_using(card)["spec"], replicas=4))
    cluster.wait_until(lambda: sum(map(is_ready, cluster.api.list("Pod", "example"))) == 4, "all four")


def test_a_request_that_cannot_be_counted_is_denied_with_the_lines_to_write(cluster):
    pin = f"{PROFILE} == '1g.12gb'"
    cluster.create_namespace("two", {"resource.kubernetes.io/admin-access": "true"})
    for asked in (
        request(),
        request("1g.12gb", allocationMode="All"),
        request("1g.12gb", adminAccess=True),
        [request("1g.12gb"), request("3g.47gb")],
        [request(of="nic.example"), request(of="fast")],
        request(where=f"{pin} || true"),
        request(where=f"{PROFILE} != '3g.47gb'"),
        request(where=f"{pin} ? true : true"),
        request(of="vfio.gpu.nvidia.com"),
        request(of="not-made-yet"),
    ):
        message = cluster.api.create(claim("two", asked), dry_run=True).message
        assert codes_in(message) == UNCOUNTABLE, asked
    suggested = yaml.safe_load(message[message.index("exactly: ") : message.index(". It is granted")])["exactly"]
    for asked in (suggested, request(of="nic.example"), [request("1g.12gb", count=2), request(of="small")]):
        cluster.api.create(claim("two", asked), dry_run=True).check()
    assert codes(cluster, claim("open", request(of="fast"))) == []
    (warning,) = cluster.api.create(claim("watched", request(of="fast")), dry_run=True).warnings
    assert warning.startswith("migwarden would deny this claim: claim-not-countable")


def test_a_template_that_could_never_be_granted_gets_a_warning_and_its_pod_is_denied(cluster):
    for asked, code in (
        (request("3g.47gb"), "mig-not-granted"),
        (request("1g.12gb", count=3), "gpu-over-grant"),
        (request(), *UNCOUNTABLE),
    ):
        answer = cluster.api.create(template("two", asked))
        assert [warning.split(": ")[:2] for warning in answer.warnings] == [
            ["pods that use this template will be refused", code]
        ]
        assert codes(cluster, pod_using(answer.check())) == [code]
    assert cluster.api.create(template("borrower", request("3g.20gb"))).warnings == []


def test_a_listed_class_is_counted_beside_the_grant(cluster):
    running(cluster, pod_using(made(cluster, claim("listed", request()))))
    assert "exceeded quota: migwarden-project" in cluster.api.create(claim("listed", request("3g.47gb"))).message
    assert codes(cluster, claim("listed", request(count=2))) == ["device-class-not-granted"]
    made(cluster, claim("listed", request(of="mig-1g-5gb.gpu.nvidia.com")))


def test_a_forged_annotation_hides_no_claim(cluster):
    nothing = {names.COUNTED_ANNOTATION: '{"gpus":{}}'}
    holder = running(cluster, gpu_pod("two"))["metadata"]
    owners = [{"apiVersion": "v1", "kind": "Pod", "name": holder["name"], "uid": holder["uid"], "controller": True}]
    forged = claim("two", request("1g.12gb"), annotations=SCHEDULERS | nothing, ownerReferences=owners)
    stored = As(cluster, "user_a").create(forged).check()
    assert codes(cluster, gpu_pod("two")) == ["gpu-over-grant"]
    assert codes_in(cluster.api.patch(stored, {"metadata": {"annotations": nothing}}).message) == [
        "claim-count-mismatch"
    ]
    kept = cluster.api.patch(stored, {"metadata": {"annotations": None}}).check()["metadata"]["annotations"]
    assert json.loads(kept[names.COUNTED_ANNOTATION]) == {"gpus": {SMALL: 1}}


@pytest.mark.parametrize("before", ["device.driver == 'none.example'", f"{IS_MIG} && {PROFILE} == '1g.12gb'"])
def test_a_class_that_is_changed_after_its_claim_was_made_gives_no_other_device(cluster, before):
    name = f"changing-{len(before)}"
    with existing(cluster, device_class(name, before)) as stored:
        waiting = made(cluster, claim("two", request(of=name)))
        cluster.api.patch(stored, {"spec": device_class(name, IS_MIG, f"{PROFILE} == '3g.47gb'")["spec"]}).check()
        user = made(cluster, pod_using(waiting))
        cluster.wait_until(lambda: "claim-count-mismatch" in json.dumps(cluster.api.get(user).body), "the refusal")
        assert "allocation" not in cluster.api.get(waiting).body["status"]


def test_a_claim_that_a_quota_refuses_holds_no_place(cluster):
    with existing(cluster, quota({"count/resourceclaims.resource.k8s.io": 0}, namespace="whole")):
        asked = claim("whole", request(of="gpu.nvidia.com"))
        cluster.wait_until(lambda: "exceeded quota" in cluster.api.create(asked, dry_run=True).message, "the quota")
        assert codes_in(cluster.api.create(asked).message) == ["kubernetes-quota"]
    cluster.wait_until(lambda: cluster.api.create(gpu_pod("whole", GPU), dry_run=True).ok, "the GPU", 20)


def test_a_pod_with_a_gpu_claim_is_a_gpu_pod_and_its_claim_is_its_persons(cluster):
    user_a, small = As(cluster, "user_a"), made(cluster, template("ruled", request("1g.5gb", count=2)))
    spec = running(cluster, user_a.create(pod_using(small)).check())["spec"]
    assert (spec["priorityClassName"], spec["activeDeadlineSeconds"]) == ("gpu-workload", 3600)
    assert "kubernetes.io/hostname" in json.dumps(spec["affinity"])
    for second in (pod_using(small), claim("ruled", request("1g.5gb", count=2))):
        assert codes_in(user_a.create(second).message) == ["user-over-limit"]
    assert codes(cluster, pod_using(made(cluster, template("ruled", request("2g.10gb"))))) == ["profile-not-allowed"]
    assert codes(cluster, pod_using(template("ruled"))) == ["claim-not-found"]
    network = cluster.api.create(pod_using(made(cluster, template("ruled", request(of="nic.example")))), dry_run=True)
    assert network.check()["spec"]["priorityClassName"] == "tier-t"


@pytest.mark.parametrize("way", ["template", "resource"])
def test_a_borrower_gives_a_device_back_although_the_scheduler_does_not_preempt_for_it(cluster, way):
    def asking(namespace, **fields):
        if way == "resource" and with_extended_resources(cluster):
            return gpu_pod(namespace, "nvidia.com/mig-3g.20gb", **fields)
        return pod_using(made(cluster, template(namespace, request("3g.20gb"))), **fields)

    for _ in range(4):
        running(cluster, asking("borrower", priorityClassName=names.BORROWED_CLASS))
    taken_over = claim("borrower", name=cluster.api.list("ResourceClaim", "borrower")[0]["metadata"]["name"])
    assert codes(cluster, pod_using(taken_over)) == UNCOUNTABLE
    assert running(cluster, asking("example"))["spec"]["preemptionPolicy"] == "PreemptLowerPriority"
    assert len(cluster.api.list("Pod", "borrower")) == 3


def test_a_classic_request_runs_on_a_dra_node_and_counts_once(cluster):
    if not with_extended_resources(cluster):
        assert "extendedResourceName" not in cluster.api.read("DeviceClass", "mig-1g-12gb.gpu.nvidia.com")["spec"]
        return
    running(cluster, gpu_pod("two", **ON_DRA))
    running(cluster, pod(namespace="two", limits={"deviceclass.resource.kubernetes.io/small": "1"}))
    running(cluster, gpu_pod("whole", GPU, **ON_DRA))
    assert len(cluster.api.list("ResourceClaim")) == 3
    assert "of which its pods hold 2" in cluster.api.create(gpu_pod("two")).message
    # Nothing tells that this is a GPU, until the scheduler makes its claim.
    hidden = made(cluster, pod(namespace="two", limits={"example.com/fast": "1"}))
    cluster.wait_until(lambda: UNCOUNTABLE[0] in json.dumps(cluster.api.get(hidden).check()["status"]), "the refusal")


def test_the_controller_keeps_the_classes_and_then_rests(cluster):
    target = cluster.api.path("DeviceClass", "mig-2g-10gb.gpu.nvidia.com")
    spec = cluster.api.get(target).check()["spec"]
    for damage in (
        lambda: cluster.api.patch(target, {"spec": {"selectors": None}}),
        lambda: cluster.api.delete(target),
    ):
        damage().check()
        cluster.wait_until(lambda: cluster.api.get(target).body.get("spec") == spec, "the repair")
    assert metric(cluster, "migwarden_controller_writes_total", kind="DeviceClass") < 40


def test_the_commands_count_claims_and_read_the_slices(cluster, tmp_path):
    running(cluster, pod_using(made(cluster, template("example", request("1g.5gb", count=3)))))
    made(cluster, claim("example", request("1g.5gb")))
    made(cluster, claim("open", request(count=2)))

    def run(*arguments, **projects):
        (tmp_path / "policy.yaml").write_text(policy_text(**SECTIONS | {"projects": SECTIONS["projects"] | projects}))
        return invoke(*arguments, "--kubeconfig", cluster.kubeconfig, folder=tmp_path).stdout

    usage, resource = json.loads(run("usage", "-o", "json")), "nvidia.com/mig-1g.5gb"
    (row,) = (row for row in usage["profiles"] if row["resource"] == resource)
    assert (row["used"], row["pending"], row["present"]) == (4, 1, 8)
    found = json.loads(run("audit", "-o", "json"))
    assert [finding for finding in found if finding["severity"] == "error"] == []
    found = json.loads(run("audit", "-o", "json", example={"gpus": {"1g.5gb": 2}}))
    assert {"over-quota", "pod-breaks-policy"} <= {
        finding["code"] for finding in found if finding["severity"] == "error"
    }
    drafted = yaml.safe_load(run("init", "--from-cluster", "--policy", "-"))["projects"]
    assert drafted["open"]["deviceClasses"] == {"mig.nvidia.com": 2}
    job = workloads.workload(
        "Job",
        "j",
        "example",
        pod_using(made(cluster, template("example", request("1g.5gb", count=3))))["spec"],
        parallelism=2,
    )
    (tmp_path / "job.json").write_text(json.dumps(job))
    assert "projects.example.gpus has room for 1 of its 2 pods" in run("check", "job.json", "--live", "-o", "json")


def allocated(cluster):
    """From the scheduler's results and the driver's attributes alone."""
    devices = cluster.api.read("ResourceSlice", "dra")["spec"]["devices"]
    profiles = {device["name"]: device["attributes"].get("profile", {"string": "gpu"})["string"] for device in devices}
    return Counter(
        (each["metadata"]["namespace"], profiles[result["device"]])
        for each in cluster.api.list("ResourceClaim")
        for result in each["status"].get("allocation", {"devices": {"results": []}})["devices"]["results"]
    )


@pytest.mark.parametrize("seed", SEEDS[: max(1, len(SEEDS) // 3)])
def test_the_devices_that_the_scheduler_allocates_never_exceed_a_cap(cluster, seed):
    rng, seen, ever, done = Random(seed), Counter(), set(), threading.Event()

    def allocated_claims():
        return {each["metadata"]["uid"] for each in cluster.api.list("ResourceClaim") if "allocation" in each["status"]}

    def random_request():
        profile, other = rng.choice([*A100, "1g.5gb", "1g.12gb"]), rng.choice(list(A100))
        plain = request(profile, count=rng.choice([1, 1, 2]))
        by_class = request(of=f"mig-{profile.replace('.', '-')}.gpu.nvidia.com")
        tricks = [
            request(where=f"{PROFILE} == '{profile}' || {PROFILE} == '{other}'"),
            request(profile, allocationMode="All"),
            [request(profile), request(other, count=2)],
            request(of="gpu.nvidia.com"),
            request(),
        ]
        return rng.choice([plain, plain, plain, by_class, rng.choice(tricks)])

    def random_work():
        home, requests = rng.choice(["random-a", "random-b"]), [random_request() for _ in range(rng.choice([1, 1, 2]))]
        source = rng.choice(
            [claim(home, *requests, annotations=rng.choice([{}, SCHEDULERS])), template(home, *requests)]
        )
        classic = [gpu_pod(home, f"nvidia.com/mig-{rng.choice(list(A100))}")]
        return rng.choice([[source, pod_using(source), pod_using(source)]] * 3 + [classic])

    def create(documents):
        for document in documents:
            if not cluster.api.create(document).ok:
                return

    def watch():
        while not done.wait(0.05):
            held = allocated(cluster)
            slices = Counter()
            for (home, profile), count in held.items():
                assert count <= {"1g.5gb": 3, "2g.10gb": 3, "3g.20gb": 1}.get(profile, 0), held
                slices[home] += count * int(profile[0])
            assert (max(slices.values(), default=0) <= 6, slices.total() <= 9) == (True, True), held
            seen[slices.total()] += 1

    with ThreadPoolExecutor(9) as pool:
        watching = pool.submit(watch)
        try:
            # Chance alone may never fill the caps, since what waits or runs elsewhere takes up places too.
            for home, profiles in (("random-a", ["3g.20gb", *["1g.5gb"] * 3]), ("random-b", ["2g.10gb", "1g.5gb"])):
                for profile in profiles:
                    made(cluster, pod_using(made(cluster, template(home, request(profile)))))
            cluster.wait_until(lambda: watching.done() or 9 in seen, "the caps to be reached")
            first = allocated_claims()
            for number in range(60):
                if number >= 12 and len(ever - first) >= 3:
                    break
                looks = seen.total()
                list(pool.map(create, [random_work() for _ in range(8)]))
                cluster.wait_until(lambda: watching.done() or seen.total() > looks + 10, "some looks")  # noqa: B023
                ever |= allocated_claims()
                for kind in ("Pod", "ResourceClaim"):
                    for each in cluster.api.list(kind):
                        if each["metadata"]["namespace"].startswith("random") and rng.random() < 0.3:
                            cluster.api.delete(each, now=True)
        finally:
            done.set()
    watching.result()
    assert len(ever - first) >= 3, "hardly a random claim got a device"


def test_while_the_service_is_down_no_gpu_claim_gets_in_and_other_claims_do(cluster):
    def is_spared():
        return "nic.example" in json.dumps(cluster.api.read("ValidatingWebhookConfiguration", names.SERVICE))

    cluster.wait_until(is_spared, "the webhooks to know the class")
    with service_down(cluster):
        for name in ("mig.nvidia.com", "gpu.nvidia.com", "fast", "small", "not-made-yet"):
            answer = cluster.api.create(claim("two", request(of="nic.example"), request("1g.12gb", of=name)))
            assert "failed calling webhook" in answer.message
        forged = claim("two", request(of="nic.example"), annotations={names.COUNTED_ANNOTATION: "{}"})
        assert "failed calling webhook" in cluster.api.create(forged).message
        for home, name in (("two", "nic.example"), ("two", "compute-domain-daemon.nvidia.com"), ("open", "fast")):
            made(cluster, claim(home, request(of=name)))
