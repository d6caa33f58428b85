"""`migwarden plan` for the `cards` of a policy."""

import json
import sys

import pytest
import yaml

from tests.builders import policy_text
from tests.cli.invoke import invoke


def pool(model="H100-NVL", nodes=1, per_node=1):
    return {"selector": {"card": model}, "cards": {"model": model, "nodes": nodes, "perNode": per_node}}


@pytest.fixture
def plan(tmp_path):
    def run(*options, pools=None, **sections):
        (tmp_path / "policy.yaml").write_text(policy_text(nodePools=pools or {"h100": pool()}, **sections))
        done = invoke("plan", *options, folder=tmp_path)
        if "json" not in options:
            return done
        answer = json.loads(done.stdout)
        assert done.returncode == (0 if answer["fits"] else 1)
        return answer

    return run


def test_it_draws_the_cards_and_says_what_is_left(plan):
    done = plan(pools={"h100": pool(nodes=2, per_node=2)}, projects={"lab": {"gpus": {"3g.47gb": 1, "1g.12gb": 3}}})
    assert done.returncode == 0
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert lines[0] == "h100-1 (H100-NVL): change"
    assert lines[1] == "0 [ gpu ] -> [1g][1g][1g][1g][ 3g.47gb ] 4 x 1g.12gb, 1 x 3g.47gb"
    assert "h100-2 (H100-NVL): no change" in lines
    assert "Left over: 3 x gpu, 1 x 1g.12gb." in lines
    assert "It fits." in lines


def test_what_is_short_is_said_with_for_whom_and_how_many_cards_would_do(plan):
    projects = {"one": {"gpus": {"1g.12gb": 12}}, "two": {"gpus": {"1g.12gb": 6}}}
    answer = plan("-o", "json", projects=projects)
    assert (answer["optimal"], answer["short"]) == (True, {"1g.12gb": 11})
    assert [(own["namespace"], own["count"]) for own in answer["shortages"]] == [("one", 7), ("two", 4)]
    assert answer["more_cards"] == [{"model": "H100-NVL", "pools": ["h100"], "count": 2}]
    assert plan("-o", "json", pools={"h100": pool(per_node=3)}, projects=projects)["fits"]


def test_a_grant_stays_within_its_pools(plan):
    pools = {"h100": pool(), "a100": pool("A100-80GB")}
    answer = plan("-o", "json", pools=pools, projects={"lab": {"gpus": {"1g.12gb": 1}, "nodePools": ["a100"]}})
    assert answer["shortages"][0]["cause"].startswith("no card that it may use has 1g.12gb; these do: H100-NVL")
    assert not any(node["changed"] for node in answer["nodes"])


def test_a_pool_has_the_nodes_of_a_narrower_one(plan):
    narrow = pool() | {"selector": {"card": "H100-NVL", "site": "north"}}
    pools = {"north": narrow, "all": {"selector": {"card": "H100-NVL"}}, "other": {"selector": {"a": "b"}}}
    answer = plan("-o", "json", pools=pools, projects={"lab": {"gpus": {"gpu": 1}, "nodePools": ["all"]}})
    assert answer["fits"]
    assert answer["notes"] == ["These pools have no `cards`, so they count as empty: other."]


@pytest.mark.parametrize(
    ("grant", "card"),
    [
        ({"slices": 7, "1g.12gb": "any", "3g.47gb": "any"}, {"1g.12gb": 7}),
        ({"slices": 7, "1g.10gb": "any", "1g.12gb": "any"}, {"1g.12gb": 7}),
        ({"slices": 7, "1g.12gb": "any", "3g.47gb": 1}, {"1g.12gb": 4, "3g.47gb": 1}),
        ({"slices": 7, "1g.12gb": 8, "3g.47gb": 2}, {"1g.12gb": 4, "3g.47gb": 1}),
        ({"1g.12gb+me": 1, "1g.12gb": 6}, {"1g.12gb+me": 1, "1g.12gb": 6}),
    ],
)
def test_a_grant_becomes_a_layout(plan, grant, card):
    answer = plan("-o", "json", projects={"lab": {"gpus": grant}})
    assert (answer["fits"], answer["spare"], answer["nodes"][0]["cards"]) == (True, {}, [card])


def test_a_department_is_planned_up_to_its_limit_in_the_mix_of_its_grants(plan):
    projects = {"a": {"department": "d", "gpus": {"3g.47gb": 2}}, "b": {"department": "d", "gpus": {"1g.12gb": 8}}}
    answer = plan("-o", "json", departments={"d": {"gpuLimit": {"slices": 7}}}, projects=projects)
    assert (answer["fits"], answer["nodes"][0]["cards"]) == (True, [{"1g.12gb": 4, "3g.47gb": 1}])


def test_a_running_loan_counts(plan):
    loan = {"to": "lab", "gpus": {"gpu": 1}, "until": "2999-01-01", "reason": "A deadline"}
    assert plan("-o", "json", projects={"lab": {"gpus": {"gpu": 1}}}, loans=[loan])["short"] == {"gpu": 1}


def test_what_no_layout_gives_is_left_out_and_named(plan):
    answer = plan("-o", "json", projects={"lab": {"gpus": {"gpu.shared": 4}}})
    assert answer["notes"] == ["These are no MIG profiles or whole cards, and were left out: gpu.shared."]


def test_the_configuration_covers_every_card_and_is_named_by_its_content(plan):
    def written(count):
        done = plan(
            "-o",
            "mig-parted",
            pools={"h100": pool(nodes=2, per_node=3)},
            projects={"lab": {"gpus": {"1g.12gb": count}}},
        )
        configs = yaml.safe_load(yaml.safe_load(done.stdout)["data"]["config.yaml"])["mig-configs"]
        assert configs.pop("all-disabled") == [{"devices": "all", "mig-enabled": False}]
        [(name, entries)] = configs.items()
        assert [line for line in done.stdout.splitlines() if "kubectl label" in line] == [
            f"#   kubectl label node h100-1 nvidia.com/mig.config={name} --overwrite"
        ]
        return name, entries

    name, entries = written(14)
    assert entries == [
        {"devices": [0, 1], "mig-enabled": True, "mig-devices": {"1g.12gb": 7}},
        {"devices": [2], "mig-enabled": False},
    ]
    assert written(13)[0] == name != written(7)[0]


def test_without_time_it_changes_nothing_and_says_how_much_better_a_plan_might_be(plan):
    pools = {"h100": pool(nodes=9, per_node=8)}
    answer = plan(
        "-o", "json", "--time-limit", "0", pools=pools, projects={"lab": {"gpus": {"1g.12gb": 99, "3g.47gb": 50}}}
    )
    assert (answer["optimal"], answer["gap"]) == (False, "serve up to 249 more compute slices")
    assert not any(node["changed"] for node in answer["nodes"])


@pytest.mark.parametrize(
    ("cards", "words"),
    [
        ({"model": "H1000"}, 'nodePools.h100.cards.model: "H1000" is no card with MIG that migwarden knows'),
        ({"perNode": 0}, "nodePools.h100.cards.perNode"),
        ({"nodes": 10**9}, "nodePools.h100.cards.nodes"),
    ],
)
def test_bad_cards_are_an_error_with_their_line(plan, cards, words):
    done = plan(pools={"h100": pool() | {"cards": pool()["cards"] | cards}})
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("policy.yaml:")
    assert words in done.stderr


def test_without_the_solver_it_says_what_to_install(plan, monkeypatch):
    monkeypatch.setitem(sys.modules, "highspy", None)
    done = plan(projects={"lab": {"gpus": {"1g.12gb": 1}}})
    assert (done.returncode, done.stderr) == (
        2,
        "Planning needs a solver. Install it with: pip install 'migwarden[plan]'\n",
    )
