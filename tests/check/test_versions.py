"""A pod's own resources as `check` predicts them, against the versions that our two API servers can emulate."""

import json
from contextlib import contextmanager

import pytest

from migwarden.check.report import check
from migwarden.render import webhook_configurations
from migwarden.sandbox import control_plane
from migwarden.validation import check_policy, load_policy
from tests.builders import GPU, limit_range, pod, policy_text
from tests.cases import POLICIES
from tests.cli.invoke import invoke
from tests.sharing import gpu_pod, running

NO_POLICY = check_policy({"version": 1, "cluster": {"mode": "observe"}}).resolver
DEFAULTS = limit_range(default={"memory": "256Mi"}, defaultRequest={"cpu": "50m", "memory": "64Mi"})
PODS = [
    pod(resources={"limits": {"cpu": "8"}}, requests={"cpu": "500m"}),
    pod(resources={"limits": {"cpu": "8"}}),
    pod(resources={"requests": {"memory": "1Gi"}}),
]


@contextmanager
def emulation(new_sandbox, binary, minor):
    command = control_plane.command

    def emulating(program, folder):
        words = [
            word for word in command(program, folder) if "GenericWorkload" not in word and "runtime-config" not in word
        ]
        return words if program == "etcd" else [*words, f"--emulated-version=1.{minor}"]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(control_plane, "command", emulating)
        with new_sandbox(binary) as sandbox:
            yield sandbox


@pytest.fixture(scope="module", params=[("1.34", 31), ("1.34", 33), ("1.37", 35), ("1.37", 36)], ids=str)
def emulated(request, new_sandbox):
    with emulation(new_sandbox, *request.param) as sandbox:
        yield sandbox, request.param[1]


def test_a_cluster_without_the_dra_api_counts_its_grants_and_passes_an_audit(new_sandbox, tmp_path):
    text = policy_text(projects={"lab": {"gpus": {"1g.12gb": 1}}})
    (tmp_path / "policy.yaml").write_text(text)
    with emulation(new_sandbox, "1.34", 31) as sandbox:
        assert sandbox.api.request("GET", "/apis/resource.k8s.io").status == 404
        sandbox.deploy(text, managed_by="service")
        sandbox.create_namespace("lab")
        running(sandbox, gpu_pod("lab"))
        assert "gpu-over-grant" in sandbox.api.create(gpu_pod("lab")).message
        assert invoke("audit", "--strict", "--kubeconfig", sandbox.kubeconfig, folder=tmp_path).returncode == 0


def test_check_predicts_what_that_version_stores(emulated):
    sandbox, minor = emulated
    sandbox.api.create(DEFAULTS).check()
    for document in PODS:
        sources = [(each["kind"], json.dumps(each).encode()) for each in (DEFAULTS, document)]
        (verdict,) = check(sources, NO_POLICY, kubernetes=minor).verdicts
        stored = sandbox.api.create(document, dry_run=True).check()
        assert verdict.pod["spec"].get("resources") == stored["spec"].get("resources")


def test_that_version_takes_our_conditions(emulated):
    sandbox, _ = emulated
    for configuration in webhook_configurations.configurations(load_policy(POLICIES["closed"]).resolver):
        sandbox.api.create(configuration).check()
    forbidden = pod(gpus={GPU: 1})
    sandbox.wait_until(lambda: "failed calling" in sandbox.api.create(forbidden, dry_run=True).message, "the webhook")
    sandbox.api.create(pod(), dry_run=True).check()
