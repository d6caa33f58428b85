"""The GPUs that a sandbox pretends to have."""

from dataclasses import dataclass

from migwarden.sandbox.client import Client


@dataclass(frozen=True)
class FakeNode:
    name: str
    product: str
    devices: dict[str, int]

    @property
    def labels(self) -> dict[str, str]:
        return {
            "nvidia.com/gpu.product": self.product,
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
NODES = (H100, A100, FakeNode("cpu", "", {}))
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
