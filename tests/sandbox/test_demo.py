import sys

import msgspec
import pytest

from migwarden.kube.objects import Node
from migwarden.programs import run
from migwarden.reports.draft import STARTER
from migwarden.sandbox.demo_plan import choose
from migwarden.sandbox.nodes import NODES, ROOM
from tests.builders import policy_text, resolver_of
from tests.cli.invoke import invoke

POOLS = {name: {"selector": {"nvidia.com/gpu.product": node.product}} for name, node in zip("ha", NODES, strict=False)}
EVERY_PROFILE = {resource: 1 for node in NODES for resource in node.devices}


def plan_of(text):
    def described(node):
        allocatable = ROOM | {resource: str(count) for resource, count in node.devices.items()}
        return {"metadata": {"name": node.name, "labels": node.labels}, "status": {"allocatable": allocatable}}

    return choose(text and resolver_of(text), msgspec.convert(list(map(described, NODES)), list[Node]))


@pytest.mark.parametrize(
    "settings",
    [
        {"gpus": {"gpu": 1}},
        {"gpus": {"7g.80gb": 1}},
        {"gpus": EVERY_PROFILE},
        {"quota": {"pods": 0}},
        {"nodePools": ["a"]},
        {"limitRange": {"default": {"memory": "3Ti"}}},
        {"workloads": {"all": {"rules": {"images": {"options": ["registry.example/*"]}}}}},
        {"mode": "observe", "workloads": {"all": {"rules": {"labels": {"required": ["team"]}}}}},
    ],
)
def test_the_demo_passes_over_a_project_that_could_not_run_its_pod(settings):
    unfit = {"first": {"gpus": {"1g.12gb": 1}} | settings}
    alone = plan_of(policy_text(nodePools=POOLS, projects=unfit))
    assert (alone.project, "uses an example policy" in alone.note) == ("example", True)
    beside = plan_of(policy_text(nodePools=POOLS, projects=unfit | {"second": {"gpus": {"2g.24gb": 3}}}))
    assert (beside.project, beside.granted.short_name, beside.count, beside.note) == ("second", "2g.24gb", 3, "")


def test_without_a_policy_the_demo_says_that_it_uses_an_example():
    assert plan_of(None).note == "There is no policy here, so the demo uses an example policy."


@pytest.mark.slow
def test_the_demo_works_right_after_init_and_leaves_the_policy_as_it_is(tmp_path):
    assert invoke("init", folder=tmp_path).returncode == 0
    done = run([sys.executable, "-m", "migwarden", "sandbox", "demo"], cwd=tmp_path)
    assert 'The project "example" is in observe mode. The demo enforces it' in done.stderr
    assert [done.stdout.count(result) for result in ("scheduled", "refused", "evicted")] == [2, 2, 1]
    assert [path.read_text() for path in tmp_path.iterdir()] == [STARTER]
