import ipaddress
import ssl

import pytest
import urllib3

from migwarden.errors import UserError
from migwarden.sandbox import control_plane
from migwarden.sandbox.base import PAUSE_IMAGE, is_ready


def pod(name, limits=None, **metadata):
    container = {"name": "main", "image": PAUSE_IMAGE, "resources": {"limits": limits or {}}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, **metadata},
        "spec": {"containers": [container]},
    }


def running(sandbox, manifest):
    sandbox.api.create(manifest).check()
    sandbox.wait_until(lambda: is_ready(sandbox.api.get(manifest).check()), "the pod to run")
    return sandbox.api.get(manifest).check()


@pytest.mark.parametrize(("profile", "product"), [("2g.24gb", "NVIDIA-H100-NVL"), ("1g.10gb", "NVIDIA-A100-SXM4-80GB")])
def test_a_slice_runs_on_the_node_that_has_its_profile(sandbox, profile, product):
    stored = running(sandbox, pod(f"slice-{profile}", {f"nvidia.com/mig-{profile}": 1}))
    assert (
        sandbox.api.read("Node", stored["spec"]["nodeName"])["metadata"]["labels"]["nvidia.com/gpu.product"] == product
    )


def test_a_deleted_pod_goes_once_its_finalizer_has(sandbox):
    held = pod("held", finalizers=["example.com/hold"])
    running(sandbox, held)
    sandbox.api.delete(held).check()
    sandbox.wait_until(lambda: sandbox.api.get(held).check()["metadata"]["deletionGracePeriodSeconds"] == 0)
    sandbox.api.patch(held, [{"op": "remove", "path": "/metadata/finalizers"}]).check()
    assert sandbox.api.read("Pod", "held", "default") is None


def test_a_finished_pod_stays_finished(sandbox):
    failed = pod("failed")
    running(sandbox, failed)
    sandbox.api.patch(failed, {"status": {"phase": "Failed"}}, subresource="status").check()
    # Events are handled in order, so the failure has been seen once a later pod runs.
    running(sandbox, pod("later"))
    assert sandbox.api.get(failed).check()["status"]["phase"] == "Failed"


def test_the_client_gives_refusals_and_warnings_as_text(sandbox):
    odd = pod("odd")
    odd["spec"] |= {"größe": 1, "a,b": 2}
    accepted = sandbox.api.create(odd, dry_run=True)
    assert (accepted.status, accepted.message) == (201, "")
    assert sorted(accepted.warnings) == ['unknown field "spec.a,b"', 'unknown field "spec.größe"']
    refused = sandbox.api.get(odd)
    assert (refused.status, refused.message) == (404, 'pods "odd" not found')


def test_pods_run_again_after_a_compaction_and_a_restart_of_the_api_server(sandbox):
    old = sandbox.api.get("/api/v1/pods").check()["metadata"]["resourceVersion"]
    running(sandbox, pod("before"))
    before = sandbox.processes.find("kube-apiserver").pid
    sandbox.compact_etcd()
    sandbox.restart_api_server()
    assert sandbox.processes.find("kube-apiserver").pid != before
    assert sandbox.api.request("GET", "/api/v1/pods", resourceVersion=old, resourceVersionMatch="Exact").status == 410
    assert running(sandbox, pod("after"))["status"]["phase"] == "Running"


def test_starting_again_replaces_only_what_has_died(sandbox):
    etcd = sandbox.processes.find("etcd").pid
    sandbox.processes.kill("kube-scheduler")
    sandbox.start()
    assert sandbox.processes.find("etcd").pid == etcd
    assert running(sandbox, pod("rescheduled"))["spec"]["nodeName"]


def test_everything_listens_on_loopback_alone(sandbox):
    sockets = [found for name in sandbox.processes.names() for found in sandbox.processes.find(name).net_connections()]
    listening = [ipaddress.ip_address(found.laddr.ip) for found in sockets if found.status == "LISTEN"]
    assert len(listening) == 3
    assert all(address.is_loopback for address in listening)


def test_other_users_of_the_machine_get_nothing(sandbox):
    assert sandbox.kubeconfig.stat().st_mode & 0o077 == sandbox.folder.state.stat().st_mode & 0o077 == 0
    stranger = urllib3.PoolManager(ssl_context=ssl.create_default_context(cadata=sandbox.api.authority.decode()))
    assert stranger.request("GET", f"{sandbox.api.server}/api/v1/secrets").status == 403
    with pytest.raises(urllib3.exceptions.MaxRetryError):
        stranger.request("GET", f"https://127.0.0.1:{control_plane.addresses(sandbox.folder).etcd_port}/version")


def test_the_users_own_cluster_and_pulumi_login_are_out_of_reach(sandbox, monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "production"))
    monkeypatch.setenv("PULUMI_BACKEND_URL", f"file://{tmp_path}")
    monkeypatch.setenv("PULUMI_ACCESS_TOKEN", "theirs")
    assert "node/h100" in sandbox.kubectl("get", "nodes", "-o", "name").stdout
    assert str(sandbox.folder.state) in sandbox.pulumi("whoami", "--verbose").stdout
    assert "PULUMI_ACCESS_TOKEN" not in sandbox.stack.env
    assert not list(tmp_path.iterdir())


def test_a_deploy_stops_with_the_reason_when_the_kubelet_has_died(sandbox):
    sandbox.processes.kill("kubelet")
    with pytest.raises(UserError, match="kubelet stopped"):
        sandbox.deploy("version: 1\n")
    sandbox.start()


def test_a_deploy_stops_with_the_log_when_the_service_keeps_crashing(sandbox, monkeypatch, tmp_path):
    (tmp_path / "uvicorn.py").write_text("raise SystemExit('a broken installation')")
    sandbox.processes.kill("kubelet")
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(tmp_path))
        sandbox.start()
    with pytest.raises(UserError, match=r"(?s)keeps crashing.*a broken installation"):
        sandbox.deploy("version: 1\n")

    sandbox.processes.kill("kubelet")
    sandbox.start()
    sandbox.deploy("version: 1\n")
    assert [is_ready(pod) for pod in sandbox.service_pods()] == [True]


def test_the_kubelet_gives_up_on_a_silent_watch_and_carries_on(sandbox):
    log, api_server = sandbox.processes.log("kubelet"), sandbox.processes.find("kube-apiserver")
    running(sandbox, pod("before-silence"))
    seen = len(log.read_text())
    api_server.suspend()
    try:
        sandbox.wait_until(lambda: "Lost a watch" in log.read_text()[seen:], "the kubelet to notice")
    finally:
        api_server.resume()
    assert running(sandbox, pod("after-silence"))["status"]["phase"] == "Running"
