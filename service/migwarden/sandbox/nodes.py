"""The GPUs that a sandbox pretends to have."""

from collections.abc import Iterator
from dataclasses import dataclass

from migwarden import names
from migwarden.gpus import kinds
from migwarden.sandbox.client import Client, Object


@dataclass(frozen=True)
class FakeNode:
    name: str
    product: str
    devices: dict[str, int]

    @property
    def labels(self) -> dict[str, str]:
        return {
            "nvidia.com/gpu.product": self.product,
            "nvidia.com/gpu.count": "8",
            "nvidia.com/gpu.present": "true",
            "nvidia.com/mig.strategy": "mixed",
        }


H100 = FakeNode(
    "h100",
    "NVIDIA-H100-NVL",
    {"nvidia.com/mig-1g.12gb": 14, "nvidia.com/mig-2g.24gb": 6, "nvidia.com/mig-3g.47gb": 4, "nvidia.com/gpu": 2},
)
A100 = FakeNode(
    "a100", "NVIDIA-A100-SXM4-80GB", {"nvidia.com/mig-1g.10gb": 14, "nvidia.com/mig-3g.40gb": 4, "nvidia.com/gpu": 4}
)
NODES = (H100, A100, FakeNode("cpu", "", {}), FakeNode("dra", "", {}))
# The cards of the node "dra", which has NVIDIA's DRA driver and no device plugin: each product and its MIG devices.
DRA_CARDS: tuple[tuple[str, list[str]], ...] = (
    ("NVIDIA H100 NVL", []),
    ("NVIDIA H100 NVL", ["1g.12gb"] * 4 + ["3g.47gb"]),
    *[("NVIDIA A100-SXM4-40GB", ["1g.5gb", "1g.5gb", "2g.10gb", "3g.20gb"])] * 4,
)
ROOM = {"cpu": "256", "memory": "2Ti", "ephemeral-storage": "8Ti", "pods": "5000"}


def add_fake_nodes(api: Client) -> None:
    for node in NODES:
        labels = {"kubernetes.io/hostname": node.name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
        capacity = ROOM | {resource: str(count) for resource, count in node.devices.items()}
        manifest = {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": node.name, "labels": labels | (node.labels if node.devices else {})},
            "status": {"capacity": capacity, "conditions": [{"type": "Ready", "status": "True"}]},
        }
        api.create(manifest).check()
        # The API server taints a new node as not ready, and the controller that would lift that is off.
        api.patch(manifest, {"spec": {"taints": None}}).check()
    if api.request("GET", f"/apis/{names.DRA_GROUP}/v1").ok:
        for manifest in _dra_objects():
            api.create(manifest).check()


def _dra_objects() -> Iterator[Object]:
    """What the driver's chart installs, and what the driver publishes."""
    version, driver = f"{names.DRA_GROUP}/v1", kinds.DRA_DRIVER
    for name, sort in ((kinds.WHOLE_GPU_CLASS, "gpu"), (kinds.MIG_CLASS, "mig")):
        expression = f"device.driver == '{driver}' && device.attributes['{driver}'].type == '{sort}'"
        spec: Object = {"selectors": [{"cel": {"expression": expression}}]}
        spec |= {"extendedResourceName": kinds.WHOLE_GPU.resource} if sort == "gpu" else {}
        yield {"apiVersion": version, "kind": "DeviceClass", "metadata": {"name": name}, "spec": spec}
    devices = {}
    for card, (product, profiles) in enumerate(DRA_CARDS):
        uuid = f"GPU-00000000-0000-0000-0000-{card:012}"
        if not profiles:
            devices[f"gpu-{card}"] = {"type": "gpu", "productName": product, "uuid": uuid}
        for place, profile in enumerate(profiles):
            attributes = {"type": "mig", "productName": product, "profile": profile, "parentUUID": uuid}
            devices[f"gpu-{card}-mig-{profile.replace('.', '')}-{place}"] = attributes
    listed = [
        {"name": name, "attributes": {key: {"string": value} for key, value in attributes.items()}}
        for name, attributes in devices.items()
    ]
    pool = {"name": "dra", "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": driver, "nodeName": "dra", "pool": pool, "devices": listed}
    yield {"apiVersion": version, "kind": "ResourceSlice", "metadata": {"name": "dra"}, "spec": spec}
