"""What every tool owes: whatever goes wrong, a deploy that succeeds has put its policy in force."""

import random
import shutil
import time
from contextlib import suppress

import pytest

from migwarden import __version__, names
from migwarden.errors import UserError
from tests.deploy import scenario
from tests.deploy.scenario import LARGE, MEDIUM, SMALL, WITH_A_RULE, history, policy, usable
from tests.deploy.stream import stream
from tests.deploy.tools import Kubectl, Pulumi, Tofu
from tests.generators import SEEDS

# Each with its tier's priority and its projects' profiles.
POLICIES = {
    policy({"lab": [SMALL], "team": [SMALL]}): (1000, {"lab": [SMALL], "team": [SMALL]}),
    policy({"lab": [MEDIUM]}, priority=2000): (2000, {"lab": [MEDIUM]}),
    policy({"lab": [SMALL, LARGE], "team": WITH_A_RULE}): (1000, {"lab": [SMALL, LARGE], "team": [LARGE]}),
}
FIRST, SECOND, THIRD = POLICIES
# 10 in CI, and 100 in `make soak`.
DEPLOYS = len(SEEDS) * 10 // 3
OLDER_IMAGE = "migwarden:without-ndots"
TOOLS = {
    "pulumi": Pulumi,
    "tofu": Tofu,
    "kubectl": lambda sandbox, folder: Kubectl(sandbox, folder, ["--replicas", "1"]),
}


@pytest.fixture(scope="module", params=TOOLS)
def tool(request, new_sandbox, tmp_path_factory):
    with new_sandbox() as sandbox:
        for name in ("lab", "team"):
            sandbox.create_namespace(name)
        yield TOOLS[request.param](sandbox, tmp_path_factory.mktemp(request.param))


def assert_in_force(sandbox, text):
    """At once, with no waiting."""
    value, grants = POLICIES[text]
    for name in ("lab", "team"):
        assert usable(sandbox, name) == grants.get(name, [])
        assert sorted(scenario.granted_keys(sandbox, name)) == grants.get(name, [])
        assert scenario.quota_names(sandbox, name) == [names.PROJECT_QUOTA if name in grants else names.TIER_QUOTA]
    assert scenario.priority(sandbox, "lab") == ("tier-batch", value)


def test_deploys_in_any_order_with_interruptions(tool):
    rng, sandbox = random.Random(type(tool).__name__), tool.sandbox
    tool.start_from(FIRST)
    replicas, seconds = sandbox.service_pids(), 1.0
    for number in range(DEPLOYS):
        text = rng.choice([*POLICIES])
        # An interrupted deploy is always followed by one that has to succeed.
        if number % 3 == 1:
            if not tool.apply_interrupted(text, rng.uniform(0.3, 1) * seconds):
                continue
        else:
            started = time.monotonic()
            tool.apply(text, **tool.QUICKLY)
            seconds = time.monotonic() - started
        assert_in_force(sandbox, text)
    assert sandbox.service_pids() == replicas


@pytest.mark.parametrize("tool", ["pulumi"], indirect=True)
def test_a_deploy_that_ends_between_deleting_a_class_and_creating_it_leaves_a_state_that_works(tool):
    api, group = tool.sandbox.api, f"{names.ADMISSION_GROUP}/v1"
    tool.start_from(FIRST)
    creation = {"apiGroups": ["*"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["priorityclasses"]}
    specs = {
        "ValidatingAdmissionPolicy": {
            "matchConstraints": {"resourceRules": [creation]},
            "validations": [{"expression": "false", "message": "no classes today"}],
        },
        "ValidatingAdmissionPolicyBinding": {"policyName": "block", "validationActions": ["Deny"]},
    }
    block = [{"apiVersion": group, "kind": kind, "metadata": {"name": "block"}, "spec": specs[kind]} for kind in specs]
    probe = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "probe"}, "value": 1}
    for each in block:
        api.create(each).check()
    try:
        tool.sandbox.wait_until(lambda: not api.create(probe, dry_run=True).ok, "the block")
        with pytest.raises(UserError, match="no classes today"):
            tool.apply(SECOND, **tool.QUICKLY)
    finally:
        for each in block:
            api.delete(each).check()
    tool.sandbox.wait_until(lambda: api.create(probe, dry_run=True).ok, "the block to end")
    tool.apply(FIRST)
    assert_in_force(tool.sandbox, FIRST)


def test_a_policy_that_the_image_cannot_load_fails_the_deploy_with_the_reason(tool, tmp_path):
    sandbox = tool.sandbox
    shutil.copytree(scenario.ROOT / "service", tmp_path / "service", ignore=shutil.ignore_patterns("__pycache__"))
    model = tmp_path / "service/migwarden/policy/model.py"
    model.write_text(model.read_text().replace("    ndots:", "    other_ndots:"))
    sandbox.load_image(OLDER_IMAGE, tmp_path / "service")
    tool.apply(FIRST, image=OLDER_IMAGE)
    with pytest.raises(UserError) as refusal:
        tool.apply(policy({"lab": [MEDIUM]}, ndots=2), image=OLDER_IMAGE)
    reason = f"migwarden {__version__} cannot load this policy from {__version__}: cluster.ndots: unknown key"
    assert reason in " ".join(str(refusal.value).split())
    assert "Traceback" not in str(refusal.value)
    assert usable(sandbox, "lab") == [SMALL]

    for pod in sandbox.service_pods():
        sandbox.api.delete(pod).check()
    sandbox.wait_for_service()
    assert usable(sandbox, "lab") == [SMALL]
    tool.apply(SECOND)
    assert_in_force(sandbox, SECOND)


def test_a_namespace_that_is_being_deleted_holds_up_neither_a_change_nor_a_resumption(tool):
    sandbox = tool.sandbox
    tool.start_from(FIRST)
    held = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "held", "namespace": "team"}}
    held["metadata"]["finalizers"] = ["example.com/hold"]
    sandbox.api.create(held).check()
    sandbox.api.delete(sandbox.api.path("Namespace", "team")).check()
    sandbox.wait_until(lambda: not scenario.quota_names(sandbox, "team"), "the quota to go")

    def deploy(text, **options):
        # The other tools report that they could not write that project's objects.
        with suppress(*(() if isinstance(tool, Pulumi) else (UserError,))):
            tool.apply(text, **options)
        sandbox.wait_until(lambda: usable(sandbox, "lab") == POLICIES[text][1]["lab"], "the policy", 10)

    try:
        deploy(THIRD)
        sandbox.kubectl("delete", "mutatingwebhookconfiguration,validatingwebhookconfiguration", names.SERVICE)
        sandbox.wait_until(lambda: usable(sandbox, "lab") == [SMALL, MEDIUM, LARGE], "the emergency stop")
        deploy(FIRST, **tool.REFRESHED)
    finally:
        sandbox.api.patch(held, {"metadata": {"finalizers": None}}).check()
    sandbox.wait_until(lambda: sandbox.api.read("ServiceAccount", "default", "team"), "the namespace to come back", 120)
    tool.apply(FIRST)
    assert_in_force(sandbox, FIRST)


def test_the_switch_to_the_service_and_back_leaves_nothing_missing(tool):
    sandbox = tool.sandbox
    tool.start_from(FIRST)
    kinds = ("PriorityClass", "LimitRange", "ResourceQuota")

    def identities():
        return {live["metadata"]["uid"] for kind in kinds for live in sandbox.api.list(kind)}

    before, expected = identities(), {("lab", SMALL): "admitted", ("lab", MEDIUM): "denied"}
    with (
        stream(sandbox, expected),
        history(sandbox, "PriorityClass") as classes,
        history(sandbox, "ResourceQuota", "lab") as quotas,
    ):
        tool.switch_to_service(FIRST)
        assert tool.held_kinds() == {"PriorityClass"}
        tool.switch_to_stack(FIRST)
        assert tool.held_kinds() == set(kinds)
    assert identities() == before
    assert all("tier-batch" in state for state in classes)
    assert all(quotas)
    tool.apply(SECOND)
    assert_in_force(sandbox, SECOND)

    tool.switch_to_service(SECOND)
    tool.apply(THIRD, **tool.BY_SERVICE)
    assert_in_force(sandbox, THIRD)
    tool.destroy()
