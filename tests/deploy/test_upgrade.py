"""From the released 0.1.0 stack to this working tree, and then to more webhooks, under a stream of pods."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from itertools import product

import pytest

from migwarden import __version__, names
from migwarden.errors import UserError
from migwarden.programs import run
from migwarden.sandbox.tools import VERSIONS
from tests.deploy import scenario
from tests.deploy.scenario import MEDIUM, SMALL
from tests.deploy.stream import stream
from tests.deploy.tools import Kubectl, Tofu, run_documented, with_kubectl

RELEASED = "99ebc15"
OLD_IMAGE = "migwarden:0.1.0"
POLICY = json.loads(
    scenario.policy(
        {"lab": {"gpus": {SMALL: 1, "gpu": 2}}, "watched": {"mode": "observe"}},
        gpus={},
        gpuClass={"name": "gpu-workload", "priority": 5000},
    )
)
EXPECTED = {
    ("lab", SMALL): "admitted",
    ("lab", MEDIUM): "denied",
    ("team", None): "admitted",
    ("team", SMALL): "denied",
}


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    packed = subprocess.run(
        ["git", "archive", RELEASED, "service", "components"], cwd=scenario.ROOT, capture_output=True
    )
    assert packed.returncode == 0, f"This test needs the repository's history: {packed.stderr}"
    with tarfile.open(fileobj=io.BytesIO(packed.stdout)) as archive:
        archive.extractall(folder, filter="data")
    return folder


def search_path(released):
    return {"PYTHONPATH": f"{released / 'service'}{os.pathsep}{released / 'components'}"}


class WithPulumi:
    def __init__(self, sandbox, _):
        self.sandbox = sandbox

    def deploy_released(self, released):
        self.sandbox.configure(json.dumps(POLICY), image=OLD_IMAGE, replicas=2)
        stack = self.sandbox.stack_for(self.sandbox.stack.program)
        stack.env |= search_path(released)
        stack.run("up", "--yes", "--skip-preview")

    def deploy(self, policy):
        self.sandbox.deploy(json.dumps(policy), replicas=2)

    def assert_no_changes(self):
        for refresh in ([], ["--refresh"]):
            self.sandbox.pulumi("preview", *refresh, "--expect-no-changes", "--diff")


class WithTofu(Tofu):
    def deploy_released(self, released):
        (self.folder / "policy.yaml").write_text(json.dumps(POLICY))
        command = [sys.executable, "-m", "migwarden", "render", "--format", "terraform", "--image", OLD_IMAGE]
        self.module.write_text(run(command, env=self.sandbox.env | search_path(released), cwd=self.folder).stdout)
        self.run("init")
        self.run("apply", "-auto-approve")

    def deploy(self, policy):
        self.apply(json.dumps(policy), "--replicas", "2")


class WithKubectl(Kubectl):
    def __init__(self, sandbox, folder):
        super().__init__(sandbox, folder, [])
        self.is_upgraded = False

    def deploy_released(self, released):
        (self.folder / "policy.yaml").write_text(json.dumps(POLICY))
        command = [sys.executable, "-m", "migwarden", "render", "--image", OLD_IMAGE]
        rendered = run(command, env=self.sandbox.env | search_path(released), cwd=self.folder).stdout
        (self.folder / "migwarden.yaml").write_text(rendered)
        self._roll_out()
        self.sandbox.kubectl("apply", "--server-side", "-f", str(self.folder / "migwarden.yaml"))

    def _roll_out(self):
        """The changelog's step."""
        [step] = re.findall(r"```sh\n(.*?)```", (scenario.ROOT / "CHANGELOG.md").read_text(), re.DOTALL)
        run(["bash", "-euc", step], env=with_kubectl(self.sandbox), cwd=self.folder)

    def deploy(self, policy):
        if not self.is_upgraded:
            self.render(json.dumps(policy))
            self._roll_out()
            self.is_upgraded = True
        self.apply(json.dumps(policy))

    def assert_no_changes(self):
        self.sandbox.kubectl("diff", "--server-side", "-f", str(self.folder / "migwarden.yaml"))


def paths(sandbox):
    webhooks = scenario.webhooks(sandbox)
    return {webhook["name"]: webhook["clientConfig"]["service"].get("path", "") for webhook in webhooks}


def versions(sandbox):
    return set(re.findall(r'migwarden_info.*version="(.*?)"', "".join(sandbox.service_metrics().values())))


def identities(sandbox):
    kinds = ("ResourceQuota", "LimitRange", "PriorityClass")
    return {item["metadata"]["uid"] for kind in kinds for item in sandbox.api.list(kind)}


@pytest.mark.parametrize(
    ("tool", "kubernetes"), [*product([WithPulumi, WithTofu], VERSIONS), (WithKubectl, VERSIONS[0])]
)
def test_no_call_fails_no_forbidden_pod_gets_in_and_nothing_is_replaced(
    new_sandbox, released, tool, kubernetes, tmp_path
):
    with new_sandbox(kubernetes) as sandbox:
        sandbox.load_image(OLD_IMAGE, released / "service")
        sandbox.create_namespace("team", {"tier": "added"})
        deployer = tool(sandbox, tmp_path)
        deployer.deploy_released(released)
        sandbox.create_namespace("lab")
        sandbox.wait_until(lambda: scenario.usable(sandbox, "lab") == [SMALL], "0.1.0 to enforce")
        assert (versions(sandbox), paths(sandbox)["pods.migwarden.io"]) == ({"0.1.0"}, "/mutate")
        before = identities(sandbox)

        with stream(sandbox, EXPECTED):
            deployer.deploy(POLICY)
            sandbox.wait_for_service()
            sandbox.wait_until(lambda: all(path.count("/") == 2 for path in paths(sandbox).values()), "secret paths")
        assert versions(sandbox) == {__version__}
        assert identities(sandbox) == before
        assert len([live for live in scenario.ours(sandbox) if live["kind"] == "ConfigMap"]) == 4
        assert [event for event in sandbox.api.list("Event") if event["reason"] == "Repaired"] == []
        deployer.assert_no_changes()

        own_rules = {f"own-{n}": {"allowPriorityClasses": [f"class-{n}"]} for n in range(3)}
        larger = POLICY | {
            "tiers": POLICY["tiers"] | {"added": {"priority": 7}},
            "projects": POLICY["projects"] | own_rules,
        }
        webhooks = set(paths(sandbox))
        with stream(sandbox, EXPECTED):
            deployer.deploy(larger)
        assert len(set(paths(sandbox)) - webhooks) == 4
        deployer.assert_no_changes()
        deployer.deploy(POLICY)
        assert set(paths(sandbox)) == webhooks
        deployer.assert_no_changes()


def test_one_apply_upgrades_a_release_that_the_service_manages_and_an_older_image_is_refused(new_sandbox, tmp_path):
    """The release before is this source under another version."""
    shutil.copytree(scenario.ROOT / "service", tmp_path / "service", ignore=shutil.ignore_patterns("__pycache__"))
    version = tmp_path / "service/migwarden/__init__.py"
    version.write_text(version.read_text().replace(__version__, "0.1.9"))
    with new_sandbox() as sandbox:
        kubectl, text = Kubectl(sandbox, tmp_path, []), json.dumps(POLICY)
        sandbox.load_image(OLD_IMAGE, tmp_path / "service")
        (tmp_path / "policy.yaml").write_text(text)
        command = [sys.executable, "-m", "migwarden", "render", "--managed-by", "service", "--image", OLD_IMAGE]
        rendered = run(command, env=sandbox.env | search_path(tmp_path), cwd=tmp_path).stdout
        (tmp_path / "migwarden.yaml").write_text(rendered)
        sandbox.kubectl("apply", "--server-side", "-f", "-", stdin=rendered)
        run_documented(sandbox, tmp_path, "kubectl wait -f")
        for name in ("lab", "team"):
            sandbox.create_namespace(name)
        scenario.wait_for_limits(sandbox, "team", names.TIER_QUOTA)
        sandbox.wait_until(lambda: sandbox.api.create(scenario.pod("team"), dry_run=True).ok, "the tier's quota")
        with stream(sandbox, EXPECTED):
            with pytest.raises(UserError, match=f"rendered by migwarden {__version__}, and the image has 0.1.9"):
                kubectl.apply(text, image=OLD_IMAGE, **kubectl.BY_SERVICE)
            kubectl.apply(text, **kubectl.BY_SERVICE)
            assert versions(sandbox) == {__version__}
