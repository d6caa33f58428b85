"""The nodes that a plan is about: from a cluster, or from a policy's `cards`."""

from dataclasses import dataclass

from migwarden.gpus import cards, holdings
from migwarden.gpus.cards import Card
from migwarden.gpus.kinds import WHOLE_GPU
from migwarden.kube import quantity
from migwarden.kube.scheduling import FullNode
from migwarden.plan import layouts
from migwarden.plan.layouts import Devices
from migwarden.policy.model import MOST_CARDS
from migwarden.policy.resolver import Resolver

CONFIG_LABEL = "nvidia.com/mig.config"


@dataclass(frozen=True)
class GpuNode:
    name: str
    model: str
    card: Card | None
    pools: tuple[str, ...]
    offers: Devices
    # Each card's layout. Empty where that is unknown.
    today: tuple[Devices, ...] = ()
    # Why it cannot be planned for. What it offers still counts.
    obstacle: str = ""
    # The mig-parted configuration that its label names.
    config: str = ""
    is_cordoned: bool = False

    @property
    def whole_slices(self) -> int:
        return self.card.slices if self.card else cards.MOST_SLICES


def of_pools(resolver: Resolver) -> list[GpuNode]:
    """Every card starts whole. A node is in each pool whose selector its own pool's labels meet."""
    nodes = []
    for name, pool in resolver.pools.items():
        if pool.cards:
            card, count = cards.CARDS[pool.cards.model], pool.cards.per_node
            pools = tuple(each for each in resolver.pools if _is_within(name, each, resolver))
            offers, today = ((WHOLE_GPU, count),), (layouts.WHOLE,) * count
            numbers = range(1, pool.cards.nodes + 1)
            nodes += [GpuNode(f"{name}-{number}", card.model, card, pools, offers, today) for number in numbers]
    return nodes


def _is_within(inner: str, outer: str, resolver: Resolver) -> bool:
    return resolver.pools[outer].selector.items() <= resolver.pools[inner].selector.items()


def of_node(node: FullNode, resolver: Resolver) -> GpuNode | None:
    """None for a node without GPUs."""
    labels = node.metadata.labels
    product, count = labels.get("nvidia.com/gpu.product", ""), labels.get("nvidia.com/gpu.count", "")
    offers = layouts.devices(holdings.of_nodes([node], resolver.kind_of))
    if not product and not offers:
        return None
    card = cards.named(product)
    is_counted = count.isascii() and count.isdigit() and len(count) < 9 and 0 < int(count) <= MOST_CARDS
    obstacle = _obstacle(node, product, card, is_counted, resolver)
    today = layouts.split(card, int(count), offers) if card and not obstacle else ()
    if today is None:
        obstacle = f"what it offers is no layout of {count} x {product}; it may share its GPUs, or mix models"
    pools = tuple(name for name, pool in resolver.pools.items() if node.matches(pool.selector))
    model, config = card.model if card else product, labels.get(CONFIG_LABEL, "")
    return GpuNode(
        node.metadata.name, model, card, pools, offers, today or (), obstacle, config, node.spec.unschedulable
    )


def _obstacle(node: FullNode, product: str, card: Card | None, is_counted: bool, resolver: Resolver) -> str:
    labels, status = node.metadata.labels, node.status
    if labels.get("nvidia.com/mig.capable") == "false":
        return "its cards have no MIG"
    if not product:
        return "it has no label nvidia.com/gpu.product, which GPU Feature Discovery sets"
    if card is None:
        return f"{product} is no card with MIG that migwarden knows"
    if (strategy := labels.get("nvidia.com/mig.strategy", "mixed")) != "mixed":
        return f"its MIG strategy is {strategy}, which offers no profile by name; set the GPU Operator's to mixed"
    if not is_counted:
        return f"its label nvidia.com/gpu.count is missing, or not from 1 to {MOST_CARDS}"
    if labels.get(f"{CONFIG_LABEL}.state") in ("pending", "rebooting"):
        return "the MIG manager is changing it"
    for resource, amount in status.capacity.items():
        if resolver.kind_of(resource) and quantity.parse(status.allocatable.get(resource, "0")) < quantity.parse(
            amount
        ):
            return f"some of its {resource} are unhealthy"
    return ""
