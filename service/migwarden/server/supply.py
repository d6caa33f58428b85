"""What the nodes offer of each kind of GPU, and how much of that is free."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from migwarden.cluster.caches import Caches
from migwarden.cluster.questions import Supply, Wait
from migwarden.cluster.watch import gently
from migwarden.gpus import devices, holdings
from migwarden.gpus.kinds import Amounts, Kind, KindOf
from migwarden.kube.pod import Pod
from migwarden.kube.scheduling import TaintedNode
from migwarden.ledger.ledger import Ledger
from migwarden.ledger.watches import Seen


@dataclass(slots=True)
class _Stock:
    """Of one node. Where both the device plugin and the DRA driver offer a kind, they are the same cards."""

    by_plugin: Counter[Kind] = field(default_factory=Counter)
    by_dra: Counter[Kind] = field(default_factory=Counter)
    held: Counter[str] = field(default_factory=Counter)
    borrowed: Counter[str] = field(default_factory=Counter)

    def add_to(self, supply: Supply, kind: Kind, present: int, node: TaintedNode) -> int:
        """Returns how many are free here."""
        free = 0 if node.spec.unschedulable else max(present - self.held[kind.resource], 0)
        supply.present += present
        supply.free += free
        supply.borrowed += min(present, self.borrowed[kind.resource])
        return free


class Stocks:
    def __init__(self, nodes: list[tuple[TaintedNode, _Stock]], extended: set[str]) -> None:
        """`extended` has the resources that some DeviceClass stands for."""
        self._nodes, self._extended = nodes, extended

    @classmethod
    async def take(cls, caches: Caches, ledger: Ledger, kind_of: KindOf) -> "Stocks":
        stocks: dict[str, _Stock] = defaultdict(_Stock)
        nodes, node_of_pool = dict(caches.nodes.items.get("", {})), {}
        async for name, node in gently(nodes.items()):
            if offered := holdings.of_nodes([node], kind_of):
                stocks[name].by_plugin = offered
        async for published in gently(devices.newest(caches.slices.items.get("", {}).values())):
            node_of_pool[published.pool] = published.node
            stocks[published.node].by_dra.update(published.kinds.values())
        seen: list[Seen] = [each for own in ledger.pods.items.values() for each in own.values()]
        seen += (each for own in ledger.claims.items.values() for each in own.values())
        async for each in gently(seen):
            if stock := stocks.get(node_of_pool.get(each.node, "") if each.holder.is_claim else each.node):
                for resource, count in each.holder.counts:
                    stock.held[resource] += count
                    stock.borrowed[resource] += count * each.holder.borrows
        extended = {own.spec.extended_resource_name for own in caches.device_classes.items.get("", {}).values()}
        return cls([(nodes[name], stock) for name, stock in stocks.items() if name in nodes], extended)

    async def in_pools(self, selectors: list[dict[str, str]]) -> dict[Kind, Supply]:
        found: dict[Kind, Supply] = defaultdict(Supply)
        async for node, stock in gently(self._nodes):
            if any(map(node.matches, selectors)):
                for kind, present in (stock.by_plugin | stock.by_dra).items():
                    stock.add_to(found[kind], kind, present, node)
        return found

    async def for_pod(self, pod: Pod, requested: Amounts, claimed: Amounts) -> Wait:
        needs = Counter(requested) + Counter(claimed)
        wait = Wait({str(kind): count for kind, count in needs.items()}, {str(kind): Supply() for kind in needs})
        async for node, stock in gently(self._nodes):
            offered = {kind: self._offered(stock, kind, is_claimed=kind in claimed) for kind in needs}
            if any(offered.values()) and node.would_take(pod):
                free = {kind: stock.add_to(wait.supply[str(kind)], kind, offered[kind], node) for kind in needs}
                if all(offered[kind] >= count for kind, count in needs.items()):
                    wait.nodes_offering += 1
                    wait.nodes_open += not node.spec.unschedulable
                    wait.nodes_free += all(free[kind] >= count for kind, count in needs.items())
        return wait

    def _offered(self, stock: _Stock, kind: Kind, *, is_claimed: bool) -> int:
        if is_claimed:
            return stock.by_dra[kind]
        return stock.by_plugin[kind] or (stock.by_dra[kind] if kind.resource in self._extended else 0)
