import json
from collections import defaultdict

import pytest
import typer
import yaml

from migwarden.cli.app import app
from tests.builders import GPU, pod
from tests.cases import POLICIES
from tests.cli.invoke import invoke


def commands(group):
    yield group
    for command in getattr(group, "commands", {}).values():
        yield from commands(command)


def test_one_option_name_has_one_meaning():
    meanings = defaultdict(set)
    for command in commands(typer.main.get_command(app)):
        for option in command.params:
            for name in (name for name in option.opts if name.startswith("-")):
                meanings[name].add((option.name, option.metavar))
    assert meanings["--context"] == {("context", "NAME")}
    # It is Docker's word for an image, and git's for a revision. Neither command takes the other.
    assert {name for name, found in meanings.items() if len(found) > 1} == {"--base"}


def test_a_kubeconfigs_context_is_no_folder_for_the_image(tmp_path):
    # Without a PATH there is no Docker, so the build ends at once.
    assert invoke("--context", "prod", "image", folder=tmp_path, env={"PATH": str(tmp_path)}).returncode == 2
    assert "--build-context" in invoke("image", "--context", "prod", folder=tmp_path).stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("option", "stored"),
    [
        ([], {"limits": {"cpu": "8", "memory": "1Gi"}, "requests": {"cpu": "500m", "memory": "1Gi"}}),
        (["--kubernetes", "1.36"], {"limits": {"cpu": "8"}, "requests": {"cpu": "500m", "memory": "1Gi"}}),
        (["--kubernetes", "v1.34.3-eks-1"], {"limits": {"cpu": "8"}, "requests": {"cpu": "500m", "memory": "1Gi"}}),
        (["--kubernetes", "1.30"], None),
    ],
)
def test_check_predicts_for_the_version_that_it_is_told(tmp_path, option, stored):
    document = pod(resources={"limits": {"cpu": "8"}}, requests={"cpu": "500m"}, limits={"memory": "1Gi"})
    arguments = ("check", "-", "--policy", POLICIES["closed"], "-o", "json", *option)
    (verdict,) = json.loads(invoke(*arguments, folder=tmp_path, stdin=json.dumps(document).encode()).stdout)
    assert verdict["pod"]["spec"].get("resources") == stored


@pytest.mark.parametrize("command", [("check", "-"), ("sandbox", "up")])
@pytest.mark.parametrize("version", ["1.29", "1.38", "37", "1.3", ""])
def test_a_version_that_we_do_not_know_is_an_error(tmp_path, command, version):
    done = invoke(*command, "--kubernetes", version, "--policy", POLICIES["closed"], folder=tmp_path)
    assert (done.returncode, "from 1.30 to 1.37" in done.stderr) == (2, True)


def test_a_sandbox_runs_only_the_versions_that_it_has(tmp_path):
    for more, choices in (([], "1.34 or 1.37,"), (["--kind"], "1.34,")):
        done = invoke("sandbox", "up", "--kubernetes", "1.36", *more, "--policy", POLICIES["closed"], folder=tmp_path)
        assert (done.returncode, choices in done.stderr, list(tmp_path.iterdir())) == (2, True, [])


def test_explain_says_that_a_lock_holds_in_observe_mode(tmp_path):
    said = json.loads(
        invoke("explain", "watched", "--policy", POLICIES["closed"], "-o", "json", folder=tmp_path).stdout
    )
    assert "the locked rule workloads.all.rules.gpus (from cluster) is still enforced" in said["notes"][0]


def test_check_gives_a_queued_job_no_default_gpu_and_warns_of_a_daemon_set_outside_its_pools(tmp_path):
    def checked(policy, namespace, document):
        arguments = ("check", "-", "--policy", POLICIES[policy], "-n", namespace, "-o", "json")
        return json.loads(invoke(*arguments, folder=tmp_path, stdin=yaml.safe_dump(document).encode()).stdout)[0]

    queued = {"name": "w", "labels": {"kueue.x-k8s.io/queue-name": "q"}}
    for api, kind in (("batch/v1", "Job"), ("kubeflow.org/v1", "PyTorchJob")):
        job = {"apiVersion": api, "kind": kind, "metadata": queued, "spec": {"template": {"spec": pod()["spec"]}}}
        assert "nvidia.com/" not in json.dumps(checked("closed", "notebooks", job)["pod"])
    daemon_set = {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "w"}}
    daemon_set["spec"] = {"template": {"spec": pod(gpus={GPU: 1})["spec"]}}
    assert "Give it a nodeSelector" in checked("research", "vision", daemon_set)["warnings"][0]
