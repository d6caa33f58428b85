"""The three-way merge, without a browser."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from migwarden.console.merge import Move, merge
from migwarden.yamlio.edits import Edit, applied

SLICES = "1g.12gb"
GONE = object()
BASE = {
    "version": 1,
    "tiers": {"lab": {"priority": 1, "gpus": {SLICES: 3}}},
    "projects": {
        "a": {"gpus": {SLICES: 7, "gpu": 4}, "quota": {"pods": "5"}, "nodePools": ["x", "y"]},
        "b": {"gpus": {SLICES: 4}},
        "c": {"gpus": {SLICES: 1}},
        "heir": {"tier": "lab"},
    },
    "exceptions": [{"namespace": name, "rule": "gpus", "until": "2099-01-01", "reason": "r"} for name in "ab"],
}
OF_A, OF_B = BASE["exceptions"]


def path(text):
    """Below `projects`, unless it names another section."""
    steps = tuple(text.split())
    return steps if steps[0] in ("cluster", "tiers", "exceptions") else ("projects", *steps)


def changed(changes, policy=BASE):
    edits = (
        Edit(op="remove", path=path(place)) if value is GONE else Edit(path=path(place), value=value)
        for place, value in changes.items()
    )
    return applied(policy, edits)


def outcome(mine, theirs, moves=(), choice=None):
    """The merged policy, and each conflict's paths."""
    sides = (BASE, changed(mine), changed(theirs), moves)
    merged = merge(*sides)
    named = [{difference.path for difference in conflict.differences} for conflict in merged.conflicts]
    if choice:
        merged = merge(*sides, {conflict.id: choice for conflict in merged.conflicts})
        assert not merged.conflicts
    return applied(changed(theirs), merged.edits), named


@pytest.mark.parametrize(
    ("mine", "theirs"),
    [
        ({"a quota requests.memory": "1024Mi"}, {"a quota requests.memory": "1Gi"}),
        ({"a quota requests.memory": 2**30}, {"a quota requests.memory": "1Gi"}),
        ({"a limitRange max cpu": "0.5"}, {"a limitRange max cpu": "500m"}),
        ({"cluster workloads all rules cpu max": 2}, {"cluster workloads all rules cpu max": "2"}),
        ({"a gpus nvidia.com/mig-2g.24gb": 1}, {"a gpus 2g.24gb": 1}),
        ({"a workloads all defaults runtime": "1d"}, {"a workloads all defaults runtime": "24h"}),
        ({"a workloads all rules runtime max": "60m"}, {"a workloads all rules runtime max": "1h"}),
        ({"a borrow": {"slices": 2, "mig-2g.24gb": "any"}}, {"a borrow": {"2g.24gb": "any", "slices": 2}}),
        ({"a cleanupFailedPods after": "60m"}, {"a cleanupFailedPods after": "1h"}),
        (
            {"a workloads all rules profiles options": ["mig-1g.*"]},
            {"a workloads all rules profiles options": ["1g.*"]},
        ),
        ({"b": GONE}, {"b": GONE}),
    ],
)
def test_two_spellings_of_one_value_are_no_conflict_and_the_files_stays(mine, theirs):
    assert outcome(mine, theirs) == (changed(theirs), [])


@pytest.mark.parametrize(
    ("mine", "theirs", "both"),
    [
        ({"a gpus gpu": 1}, {f"a gpus {SLICES}": 2}, None),
        ({"b quota pods": 1}, {"b quota services": "2"}, None),
        # No move, although b's count of 4 goes as c's grows by 4.
        ({"b gpus": {"slices": 9, SLICES: "any"}, f"c gpus {SLICES}": 5}, {f"c gpus {SLICES}": 5}, None),
        ({"cluster contact": "me"}, {"cluster ndots": 2}, None),
        ({"new": {"tier": "lab"}}, {"other": {}, "c": GONE}, None),
        ({"a quota": GONE}, {"a quota services": "2"}, {"a quota": {"services": "2"}}),
        ({f"b gpus {SLICES}": 9}, {"b gpus": {f"mig-{SLICES}": 4}}, {"b gpus": {f"mig-{SLICES}": 9}}),
        (
            {"exceptions": [OF_B]},
            {"exceptions": [OF_A, OF_B | {"reason": "s"}]},
            {"exceptions": [OF_B | {"reason": "s"}]},
        ),
    ],
)
def test_edits_of_different_values_are_both_kept(mine, theirs, both):
    assert outcome(mine, theirs) == (changed(both or theirs | mine), [])


@pytest.mark.parametrize(
    ("mine", "theirs", "named"),
    [
        ({"a gpus gpu": 1}, {"a gpus gpu": 2}, "a gpus gpu"),
        ({"a gpus gpu": 1}, {"a gpus gpu": GONE}, "a gpus gpu"),
        ({"a contact": "1"}, {"a contact": "1.0"}, "a contact"),
        ({"a quota pods": None}, {"a quota pods": GONE}, "a quota pods"),
        ({"a quota pods": "many"}, {"a quota pods": "6"}, "a quota pods"),
        ({"a contact": "me"}, {"a": GONE}, "a"),
        ({"a": GONE}, {"a contact": "them"}, "a"),
        ({"a quota services": 1}, {"a quota": GONE}, "a quota"),
        ({"b gpus": GONE}, {"b gpus gpu": 1}, "b gpus"),
        ({"heir gpus": {}}, {"heir gpus": {"gpu": 1}}, "heir gpus"),
        ({f"a gpus {SLICES}": "any"}, {f"a gpus {SLICES}": 0}, f"a gpus {SLICES}"),
        ({"a perUser": {"gpu": 1}}, {"a perUser": {"slices": 1}}, "a perUser"),
        ({"a nodePools": ["y", "x"]}, {"a nodePools": ["x", "y", "z"]}, "a nodePools"),
    ],
)
def test_a_clash_is_named_and_either_side_can_be_chosen(mine, theirs, named):
    for choice, wanted in ((None, theirs), ("theirs", theirs), ("mine", mine)):
        assert outcome(mine, theirs, choice=choice) == (changed(wanted), [{path(named)}])


def test_removing_an_exception_that_they_extended_is_a_conflict_about_that_one_alone():
    other = OF_A | {"rule": "cpu"}
    theirs = {"exceptions": [OF_A | {"until": "2100-01-01"}, OF_B, other]}
    assert outcome({"exceptions": [OF_B]}, theirs, choice="mine") == (
        changed({"exceptions": [OF_B, other]}),
        [{("exceptions", "a/gpus")}],
    )


def test_a_choice_does_not_hold_against_a_later_value():
    mine, seen, later = (changed({"a gpus gpu": count}) for count in (1, 2, 3))
    (conflict,) = merge(BASE, mine, seen).conflicts
    merged = merge(BASE, mine, later, choices={conflict.id: "mine"})
    assert (merged.edits, len(merged.conflicts)) == ([], 1)


A, B, C = (f"{name} gpus {SLICES}" for name in "abc")
TO_HEIR = Move([path(A), path(f"heir gpus {SLICES}")], reads=[path("tiers lab gpus"), path("heir tier")])


@pytest.mark.parametrize(
    ("mine", "moves", "theirs"),
    [
        pytest.param({A: 6, B: 5}, [], {A: 5}, id="typed"),
        pytest.param({A: 4, B: 5, C: 3}, [], {C: 0}, id="typed, to two"),
        pytest.param({A: 5, "new": {"gpus": {SLICES: 2}}}, [], {A: 1}, id="typed, to a new project"),
        pytest.param({A: 6, B: 5}, [], {A: 6, C: 2}, id="they took the same slice"),
        pytest.param({A: 6, B: 5}, [], {"b": GONE}, id="the taker is gone"),
        pytest.param({A: 6, B: 9}, [Move([path(A), path(B)])], {B: 1}, id="edited since"),
        pytest.param({A: 6, C: 9}, [Move([path(A), path(B)]), Move([path(B), path(C)])], {A: 1}, id="passed on"),
        pytest.param({A: 6, "heir gpus": {SLICES: 4}}, [TO_HEIR], {f"tiers lab gpus {SLICES}": 1}, id="inherited"),
    ],
)
def test_a_move_is_kept_or_withheld_whole_and_other_edits_stay(mine, moves, theirs):
    beside = {"a gpus gpu": 9}
    merged, named = outcome(mine | beside, theirs, moves)
    assert (merged, len(named)) == (changed(theirs | beside), 1)
    assert outcome(mine | beside, {"a contact": "them"}, moves) == (changed(mine | beside | {"a contact": "them"}), [])
    chosen, _ = outcome(mine, theirs, moves, "mine")
    assert changed(mine, chosen) == chosen


def test_a_move_that_is_in_the_file_already_is_no_conflict():
    assert outcome({A: 6, B: 5}, {A: 6, B: 5}) == (changed({A: 6, B: 5}), [])


def _maps(**optional):
    return st.fixed_dictionaries({}, optional=optional)


_COUNTS = st.integers(0, 2)
_PROJECTS = _maps(
    gpus=st.none() | _maps(gpu=_COUNTS, pgpu=_COUNTS),
    quota=st.none() | _maps(pods=_COUNTS, services=_COUNTS),
    nodePools=st.lists(st.sampled_from("xy"), max_size=2),
)


@st.composite
def sides(draw):
    """A policy, and two that are mostly like it."""

    def varied(value, other):
        if not isinstance(value, dict) or not isinstance(other, dict):
            return draw(st.sampled_from([value, value, other]))
        inner = {key: varied(value.get(key, GONE), other.get(key, GONE)) for key in value | other}
        return {key: kept for key, kept in inner.items() if kept is not GONE}

    policies = _maps(a=_PROJECTS, b=_PROJECTS, c=_PROJECTS).map(lambda projects: {"projects": projects})
    base = draw(policies)
    return base, varied(base, draw(policies)), varied(base, draw(policies))


def leaves(value, place=()):
    if not isinstance(value, dict):
        return {place: value}
    return {leaf: kept for key, inner in value.items() for leaf, kept in leaves(inner, (*place, key)).items()}


@given(sides())
def test_a_side_that_changed_nothing_yields_to_the_other(policies):
    base, mine, theirs = policies
    for merged, wanted in ((merge(base, base, theirs), theirs), (merge(base, theirs, theirs), theirs)):
        assert (applied(theirs, merged.edits), merged.conflicts) == (wanted, [])
    merged = merge(base, mine, base)
    assert (applied(base, merged.edits), merged.conflicts) == (mine, [])


@given(sides(), st.sampled_from([None, "mine", "theirs"]))
def test_no_change_is_lost_outside_a_conflict_and_no_value_is_made_up(policies, choice):
    conflicts = merge(*policies).conflicts
    merged = merge(*policies, choices={conflict.id: choice for conflict in conflicts if choice})
    named = [difference.path for conflict in conflicts for difference in conflict.differences]
    trees = (*policies, applied(policies[2], merged.edits))
    for leaf in {leaf for tree in trees for leaf in leaves(tree)}:
        base, mine, theirs, result = (leaves(tree).get(leaf, GONE) for tree in trees)
        if not any(leaf[: len(place)] == place for place in named):
            assert result == (theirs if mine == base else mine), leaf
            assert theirs in (base, result), leaf
        elif choice == "mine":
            assert result in ((mine, theirs) if mine == base else (mine,)), leaf
        else:
            assert result == theirs, leaf


@given(sides())
def test_the_scopes_that_a_draft_does_not_touch_can_be_left_out(policies):
    base, mine, theirs = policies
    touched = [name for name in "abc" if base["projects"].get(name) != mine["projects"].get(name)]
    cut = [{"projects": {name: own for name, own in side["projects"].items() if name in touched}} for side in policies]
    whole, partial = merge(base, mine, theirs), merge(cut[0], cut[1], theirs)
    assert applied(theirs, partial.edits) == applied(theirs, whole.edits)
    assert {conflict.id for conflict in partial.conflicts} == {conflict.id for conflict in whole.conflicts}


def test_a_loan_that_gets_another_receiver_keeps_its_place_beside_theirs():
    first, second, third = ({"to": name, "gpus": {"gpu": 1}, "until": "2099-01-01", "reason": "r"} for name in "abc")
    turned = first | {"to": "heir"}
    merged = merge({"loans": [first, second]}, {"loans": [turned, second]}, {"loans": [first, second, third]})
    assert ([edit.value for edit in merged.edits], merged.conflicts) == ([[turned, second, third]], [])
