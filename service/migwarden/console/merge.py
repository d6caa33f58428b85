"""The three-way merge of a draft with a policy that has changed since. It is pure, and compares values by meaning.

`base` is the policy that the draft began from, `mine` is the draft, and `theirs` is the policy now. `base` and `mine`
may both leave out any scope that the draft does not touch.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from migwarden.console.meanings import (
    ABSENT,
    Path,
    holds_counts,
    in_scope,
    key_meaning,
    keys_by_meaning,
    path_meaning,
    same,
)
from migwarden.yamlio.edits import Edit

Choice = Literal["mine", "theirs"]
Data = dict[str, Any]

_LISTS = ("exceptions", "loans")


@dataclass(frozen=True)
class Move:
    """The grants that a move of GPUs changed, and the other values that it was computed from."""

    paths: Sequence[Path]
    reads: Sequence[Path] = ()


@dataclass(frozen=True, eq=False)
class Difference:
    """A value that either side changed. No difference lies inside another."""

    path: Path
    base: Any
    mine: Any
    theirs: Any

    @cached_property
    def place(self) -> Path:
        return path_meaning(self.path)

    @cached_property
    def by_me(self) -> bool:
        return not same(self.path, self.base, self.mine)

    @cached_property
    def by_them(self) -> bool:
        return not same(self.path, self.base, self.theirs)

    @cached_property
    def agreed(self) -> bool:
        return same(self.path, self.mine, self.theirs)

    @property
    def sides(self) -> Data:
        sides = {"base": self.base, "mine": self.mine, "theirs": self.theirs}
        return {side: value for side, value in sides.items() if value is not ABSENT}


@dataclass(frozen=True)
class Conflict:
    """Differences that are decided as one."""

    differences: list[Difference]
    is_move: bool

    @cached_property
    def id(self) -> str:
        """Of the values too, so that a choice never holds against a value that its maker did not see."""
        shown = json.dumps([(difference.path, difference.sides) for difference in self.differences], sort_keys=True)
        return hashlib.sha256(shown.encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Merged:
    # To `theirs`. They leave out the draft's side of each conflict.
    edits: list[Edit]
    conflicts: list[Conflict]


def merge(
    base: Data, mine: Data, theirs: Data, moves: Iterable[Move] = (), choices: Mapping[str, Choice] | None = None
) -> Merged:
    """`choices` settle conflicts by their ids."""
    base, mine, theirs = map(_with_named_items, (base, mine, theirs))
    differences = list(_differences((), base, mine, theirs))
    found = list(_move_conflicts(differences, [*moves, *_typed_moves(differences)]))
    in_moves = {difference for conflict in found for difference in conflict.differences}
    found += [
        Conflict([difference], is_move=False)
        for difference in differences
        if difference.by_me and difference.by_them and not difference.agreed and difference not in in_moves
    ]
    choices = choices or {}
    withheld = {each for conflict in found if choices.get(conflict.id) != "mine" for each in conflict.differences}
    taken = [each for each in differences if each.by_me and not each.agreed and each not in withheld]
    return Merged(
        list(_edits(taken, base, mine, theirs)), [conflict for conflict in found if conflict.id not in choices]
    )


def _with_named_items(policy: Data) -> Data:
    """Each exception and loan stands alone, so these lists are merged like maps. Any other list is a single value."""
    return policy | {section: _named(section, policy.get(section)) for section in _LISTS}


def _named(section: str, listed: Any) -> Data:
    named: Data = {}
    seen: Counter[str] = Counter()
    for item in listed if isinstance(listed, list) else ():
        fields = item if isinstance(item, dict) else {}
        if section == "loans":
            name = f"{fields.get('to')} from {fields.get('from') or 'the budget'}"
        else:
            name = f"{fields.get('namespace')}/{fields.get('rule')}"
        if labels := fields.get("matchLabels"):
            name += f" {json.dumps(labels, sort_keys=True)}"
        seen[name] += 1
        named[name if seen[name] == 1 else f"{name} ({seen[name]})"] = item
    return named


def _differences(path: Path, base: Any, mine: Any, theirs: Any) -> Iterator[Difference]:
    if base == mine == theirs:
        return
    if not _merges_by_key(path, base, mine, theirs):
        difference = Difference(path, base, mine, theirs)
        if difference.by_me or difference.by_them:
            yield difference
        return
    maps: list[Data] = [{} if side is ABSENT else side for side in (base, mine, theirs)]
    keys = [keys_by_meaning(path, side) for side in maps]
    # The file's spelling comes last, and so wins.
    for name, key in (keys[0] | keys[1] | keys[2]).items():
        inner = (side[own[name]] if name in own else ABSENT for side, own in zip(maps, keys, strict=True))
        yield from _differences((*path, key), *inner)


def _merges_by_key(path: Path, base: Any, mine: Any, theirs: Any) -> bool:
    sides = (base, mine, theirs)
    if any(side is not ABSENT and not isinstance(side, dict) for side in sides):
        return False
    if len(path) <= 1:
        return True
    if path[0] in _LISTS:
        return False
    if ABSENT not in sides:
        return True
    if theirs is ABSENT or holds_counts(path):
        return False
    if base is ABSENT:
        return mine is not ABSENT
    # A form removes a block such as `quota` along with its last key, which says nothing of a key that they added.
    return bool(in_scope(path)) and not same(path, base, theirs)


def _typed_moves(differences: list[Difference]) -> Iterator[Move]:
    """Changes to projects' grants of one profile that cancel out, all together or in pairs."""
    gains: dict[str, dict[int, list[Path]]] = {}
    for difference in differences:
        before, after = (_grants(difference.place, side) for side in (difference.base, difference.mine))
        for profile in before | after:
            old, new = before.get(profile, 0), after.get(profile, 0)
            # A change to or from `any` is no gain or loss.
            if isinstance(old, int) and isinstance(new, int) and (gain := new - old):
                gains.setdefault(profile, {}).setdefault(gain, []).append((*difference.path[:2], "gpus", profile))
    for by_gain in gains.values():
        if sum(gain * len(paths) for gain, paths in by_gain.items()) == 0:
            yield Move([path for paths in by_gain.values() for path in paths])
        else:
            yield from (
                Move(paths + by_gain[-gain]) for gain, paths in by_gain.items() if gain > 0 and -gain in by_gain
            )


def _grants(place: Path, value: Any) -> Data:
    """Those in this value, which may be one count or a whole project."""
    match place, value:
        case ("projects", _, "gpus", profile), int() | "any":
            return {profile: value}
        case ("projects", _), {"gpus": counts}:
            return _grants((*place, "gpus"), counts)
        case ("projects", _, "gpus"), dict():
            return {key_meaning(place, key): count for key, count in value.items()}
    return {}


def _move_conflicts(differences: list[Difference], moves: list[Move]) -> Iterator[Conflict]:
    """Half a move would make GPUs out of nothing. So would a half that they also made, for a move of their own."""
    near: dict[Path, list[Difference]] = {}
    for difference in differences:
        near.setdefault(difference.place[:2], []).append(difference)

    def at(paths: Iterable[Path]) -> set[Difference]:
        return {
            difference
            for place in map(path_meaning, paths)
            for difference in near.get(place[:2], ())
            if difference.place[: len(place)] == place[: len(difference.place)]
        }

    def outdated(move: Move) -> set[Difference]:
        return {difference for difference in at(move.reads) if difference.by_them and not difference.agreed}

    def touched(move: Move) -> set[Path]:
        return {*map(path_meaning, move.paths), *(each.place for each in at(move.paths) | outdated(move))}

    for chain in _chains([(touched(move), move) for move in moves]):
        written = at(path for move in chain for path in move.paths)
        whole = written.union(*map(outdated, chain))
        if any(each.by_me and not each.agreed for each in written) and any(each.by_them for each in whole):
            yield Conflict([difference for difference in differences if difference in whole], is_move=True)


def _chains(moves: list[tuple[set[Path], Move]]) -> list[list[Move]]:
    """Moves that share a value stand or fall together."""
    chains: list[tuple[set[Path], list[Move]]] = []
    for places, move in moves:
        joined = [chain for chain in chains if not places.isdisjoint(chain[0])]
        chains = [chain for chain in chains if places.isdisjoint(chain[0])]
        chains.append((places.union(*(own for own, _ in joined)), [*(each for _, own in joined for each in own), move]))
    return [chain for _, chain in chains]


def _edits(taken: list[Difference], base: Data, mine: Data, theirs: Data) -> Iterator[Edit]:
    lists: dict[str, Data] = {}
    for difference in taken:
        if difference.path[0] in _LISTS:
            lists.setdefault(difference.path[0], {})[difference.path[1]] = difference.mine
        elif difference.mine is ABSENT:
            yield Edit.model_construct(op="remove", path=[*difference.path])
        else:
            yield Edit.model_construct(op="set", path=[*difference.path], value=difference.mine)
    for section, changed in lists.items():
        merged = theirs[section] | changed
        # An item whose name I changed, such as a loan's receiver, stays in its place, and so keeps its comments.
        pairs = zip(base[section], mine[section], strict=False)
        renamed = {old: new for old, new in pairs if old not in mine[section] and new not in base[section]}
        order = dict.fromkeys(
            [*(each for name in theirs[section] for each in (name, renamed.get(name, name))), *merged]
        )
        kept = [merged[name] for name in order if merged.get(name, ABSENT) is not ABSENT]
        yield Edit.model_construct(op="set", path=[section], value=kept)
