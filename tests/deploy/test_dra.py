"""`cluster.dra` through each tool: on the Kubernetes that keeps `extendedResourceName`, and on one that drops it."""

import pytest

from migwarden import names
from migwarden.sandbox.tools import BUILT_VERSION
from tests.builders import policy_text
from tests.deploy.tools import Kubectl, Pulumi, Tofu
from tests.dra import claim, pod_using, request
from tests.sharing import gpu_pod, running

TOOLS = {"pulumi": Pulumi, "tofu": Tofu, "kubectl": lambda sandbox, folder: Kubectl(sandbox, folder, [])}


def policy(*profiles):
    lab = {"gpus": dict.fromkeys(profiles, 2), "limitRange": {"default": {"memory": "1Gi"}}}
    return policy_text(cluster={"dra": True}, tiers={"batch": {"priority": 1}}, projects={"lab": lab})


def ours(sandbox):
    found = sandbox.api.list("DeviceClass", labels=f"{names.OWNER_LABEL}={names.SERVICE}")
    return sorted(each["metadata"]["name"].removesuffix(".gpu.nvidia.com") for each in found)


@pytest.mark.parametrize(("name", "kubernetes"), [("pulumi", BUILT_VERSION), ("tofu", "1.34"), ("kubectl", "1.34")])
def test_each_granted_profile_has_its_class_for_as_long_as_it_is_granted(new_sandbox, tmp_path, name, kubernetes):
    with new_sandbox(kubernetes) as sandbox:
        tool = TOOLS[name](sandbox, tmp_path)
        tool.apply(policy("1g.5gb", "1g.10gb+me", "gpu"), **tool.QUICKLY)
        assert ours(sandbox) == ["mig-1g-10gb-plus-me", "mig-1g-5gb"]
        sandbox.create_namespace("lab")
        running(sandbox, pod_using(sandbox.api.create(claim("lab", request(of="mig-1g-5gb.gpu.nvidia.com"))).check()))
        if kubernetes == BUILT_VERSION:
            assert running(sandbox, gpu_pod("lab", "nvidia.com/mig-1g.5gb"))["spec"]["nodeName"] == "dra"
        sandbox.api.delete(sandbox.api.path("DeviceClass", "mig-1g-5gb.gpu.nvidia.com")).check()
        sandbox.wait_until(lambda: len(ours(sandbox)) == 2, "the repair")
        if name != "kubectl":
            tool.assert_no_changes()
        tool.apply(policy("1g.5gb", "2g.10gb"), **tool.QUICKLY)
        assert ours(sandbox) == ["mig-1g-5gb", "mig-2g-10gb"]
        if name == "tofu":
            identities = {each["metadata"]["uid"] for each in sandbox.api.list("DeviceClass")}
            tool.switch_to_service(policy("1g.5gb", "2g.10gb"))
            tool.switch_to_stack(policy("1g.5gb", "2g.10gb"))
            assert {each["metadata"]["uid"] for each in sandbox.api.list("DeviceClass")} == identities
