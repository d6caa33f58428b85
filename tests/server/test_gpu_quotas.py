from concurrent.futures import ThreadPoolExecutor

from migwarden import names
from tests.builders import MEDIUM, SMALL, container, pod, quota
from tests.cases import ONE_SLICE, codes_in
from tests.probes import existing, metric, new_namespace, node_of, paused, repairs_paused


def test_a_hand_made_quota_opens_its_profile_and_no_other(tiers):
    namespace = new_namespace(tiers)

    def create(resource):
        return tiers.api.create(pod(namespace=namespace, gpus={resource: 1}))

    assert codes_in(create(SMALL).message) == ["mig-no-quota"]
    tiers.api.create(quota(ONE_SLICE, namespace=namespace)).check()
    assert node_of(tiers, create(SMALL).check()) == "h100"
    assert codes_in(create(MEDIUM).message) == ["mig-no-quota"]
    assert "exceeded quota: by-hand" in create(SMALL).message


def test_a_key_that_kubernetes_does_not_count_yet_admits_nothing(tiers):
    namespace = new_namespace(tiers)
    made = tiers.api.create(quota({"pods": 9}, namespace=namespace)).check()
    tiers.wait_until(lambda: tiers.api.get(made).body["status"], "the quota's status")
    with paused(tiers, "kube-controller-manager"):
        tiers.api.patch(made, {"spec": {"hard": {f"requests.{SMALL}": "1"}}}).check()
        message = tiers.api.create(pod(namespace=namespace, gpus={SMALL: 5})).message
    assert codes_in(message) == ["quota-not-ready"]
    assert "try again" in message


def test_a_job_ends_and_its_namespace_goes_after_its_quota_is_removed(tiers):
    namespace = new_namespace(tiers)
    made = tiers.api.create(quota({f"requests.{SMALL}": 2}, namespace=namespace)).check()
    template = {"spec": {"restartPolicy": "Never", "containers": [container(gpus={SMALL: 1})]}}
    spec = {"parallelism": 2, "completions": 2, "template": template}
    tiers.api.create(
        {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "j", "namespace": namespace}, "spec": spec}
    ).check()

    def running():
        return [each for each in tiers.api.list("Pod", namespace) if each["status"]["phase"] == "Running"]

    tiers.wait_until(lambda: len(running()) == 2, "the Job's pods")
    first = running()[0]
    assert first["metadata"]["finalizers"]
    tiers.api.delete(made).check()
    tiers.api.patch(first, {"status": {"phase": "Succeeded"}}, subresource="status").check()
    tiers.wait_until(lambda: "finalizers" not in tiers.api.get(first).body["metadata"], "the finalizer to come off")
    tiers.api.delete(tiers.api.path("Namespace", namespace)).check()
    tiers.wait_until(lambda: tiers.api.read("Namespace", namespace) is None, "the namespace to go", 120)


def test_a_raised_or_deleted_quota_frees_nothing_even_while_it_is_not_repaired(tiers):
    ours = tiers.api.path("ResourceQuota", names.PROJECT_QUOTA, "ollama")

    def verdict(count):
        return codes_in(tiers.api.create(pod(namespace="ollama", gpus={SMALL: count}), dry_run=True).message)

    with repairs_paused(tiers):
        tiers.api.patch(ours, {"spec": {"hard": {f"requests.{SMALL}": "9"}}}).check()
        tiers.wait_until(lambda: tiers.api.get(ours).body["status"]["hard"][f"requests.{SMALL}"] == "9", "the raise")
        assert (verdict(1), verdict(2)) == ([], ["gpu-over-grant"])
        tiers.api.delete(ours).check()
        assert (verdict(1), verdict(2)) == ([], ["gpu-over-grant"])
        assert not tiers.api.get(ours).ok
    tiers.wait_until(lambda: tiers.api.get(ours).ok and verdict(1) == [], "the repair")


def test_a_full_grant_lets_no_pod_past_while_its_quota_is_being_raised_or_deleted(tiers):
    ours = tiers.api.path("ResourceQuota", names.PROJECT_QUOTA, "ollama")
    key, one_more = f"requests.{SMALL}", pod(namespace="ollama", gpus={SMALL: 1})

    def is_full():
        return "of which its pods hold 1" in tiers.api.create(one_more, dry_run=True).message

    with existing(tiers, pod(namespace="ollama", gpus={SMALL: 1})), ThreadPoolExecutor(4) as pool:
        for edit in [None, {"spec": {"hard": {key: "9"}}}] * 5:
            tiers.wait_until(lambda: is_full() and tiers.api.get(ours).body["spec"]["hard"][key] == "1", "the repair")
            attempts = [pool.submit(tiers.api.create, one_more, dry_run=True) for _ in range(12)]
            (tiers.api.patch(ours, edit) if edit else tiers.api.delete(ours)).check()
            assert not any(attempt.result().ok for attempt in attempts)
    tiers.wait_until(lambda: tiers.api.create(one_more, dry_run=True).ok, "the slice to be free")


def test_a_flood_of_denied_pods_is_no_flood_of_reads_and_allowed_pods_cause_none(tiers):
    def reads_for(count, document):
        before = metric(tiers, "migwarden_live_reads_total")
        with ThreadPoolExecutor(8) as pool:
            outcomes = set(pool.map(lambda _: tiers.api.create(document, dry_run=True).ok, range(count)))
        return outcomes, metric(tiers, "migwarden_live_reads_total") - before

    assert reads_for(50, pod(namespace="ollama", gpus={SMALL: 1})) == ({True}, 0)
    outcomes, reads = reads_for(500, pod(namespace="no-tier", gpus={SMALL: 1}))
    assert outcomes == {False}
    assert 0 < reads < 100
