"""The GPUs in use, added up in each way that a cap needs."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from migwarden.gpus import claims, holders
from migwarden.gpus.holders import Holder
from migwarden.gpus.holdings import Holdings
from migwarden.gpus.kinds import Amounts, Kind
from migwarden.kube.dra import Claim
from migwarden.kube.pod import Pod
from migwarden.policy.resolver import Resolver

_Account = tuple[str, str, str | bool]
_NOTHING: Amounts = {}


class Tally:
    """A holder counts once, however often it was added, until it has been removed as often."""

    def __init__(self, resolver: Resolver | None = None) -> None:
        """`resolver` tells each project's department."""
        self.resolver = resolver
        # The kinds that borrowers are being evicted for.
        self.wanted_back: frozenset[Kind] = frozenset()
        # By namespace, how often each was added.
        self._holders: dict[str, dict[Holder, int]] = {}
        self._on_nodes: Counter[Holder] = Counter()
        self._used: dict[_Account, Amounts] = {}

    def __contains__(self, holder: Holder) -> bool:
        return holder in self._holders.get(holder.namespace, ())

    def add(self, holder: Holder, *, has_node: bool = False) -> None:
        own = self._holders.setdefault(holder.namespace, {})
        own[holder] = own.get(holder, 0) + 1
        if has_node:
            self._on_nodes[holder] += 1
        if own[holder] == 1:
            self._count(holder, 1)

    def remove(self, holder: Holder, *, has_node: bool = False) -> None:
        own = self._holders[holder.namespace]
        own[holder] -= 1
        if has_node and (left := self._on_nodes.pop(holder) - 1):
            self._on_nodes[holder] = left
        if not own[holder]:
            del own[holder]
            self._count(holder, -1)
        if not own:
            del self._holders[holder.namespace]

    def follow(self, resolver: Resolver) -> None:
        if resolver is not self.resolver:
            self.resolver, self._used = resolver, {}
            for own in self._holders.values():
                for holder in own:
                    self._count(holder, 1)

    def in_namespace(self, namespace: str, *, borrowers: bool) -> Mapping[Kind, int]:
        return self._used.get(("namespace", namespace, borrowers), _NOTHING)

    def of_person(self, namespace: str, person: str) -> Mapping[Kind, int]:
        return self._used.get(("person", namespace, person), _NOTHING)

    def in_department(self, department: str) -> Mapping[Kind, int]:
        """Without what is borrowed."""
        return self._used.get(("department", department, ""), _NOTHING)

    def holders(self, namespace: str) -> Iterable[Holder]:
        return self._holders.get(namespace, ())

    def is_pending(self, holder: Holder) -> bool:
        return holder not in self._on_nodes

    def _count(self, holder: Holder, sign: int) -> None:
        gpus = holder.gpus
        for account in self._accounts(holder):
            used = self._used.setdefault(account, {})
            for kind, count in gpus.items():
                if total := used.pop(kind, 0) + sign * count:
                    used[kind] = total
            if not used:
                del self._used[account]

    def _accounts(self, holder: Holder) -> Iterator[_Account]:
        yield "namespace", holder.namespace, holder.borrows
        if holder.person:
            yield "person", holder.namespace, holder.person
        if self.resolver and holder.namespace in self.resolver.policy.projects:
            project = self.resolver.project(holder.namespace)
            if project.department and not (holder.borrows and project.borrow is not None):
                yield "department", project.department, ""


def of_objects(pods: Iterable[Pod], stored: Iterable[tuple[Claim, claims.Classes]], resolver: Resolver) -> Tally:
    """Each claim comes with what its namespace knows of classes."""
    tally = Tally(resolver)
    for pod in pods:
        if gpus := Holdings(pod, resolver.kind_of).total:
            tally.add(holders.of_pod(pod, pod.metadata.namespace, gpus), has_node=bool(pod.spec.node_name))
    for claim, classes in stored:
        tally.add(claims.stored_holder(claim, classes), has_node=bool(claim.allocated))
    return tally
