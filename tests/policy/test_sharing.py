"""Slices, caps, loans and time limits in a policy."""

import json
from datetime import UTC, date, datetime

import pytest

from migwarden.gpus import amounts
from migwarden.policy import lost_limits
from migwarden.policy.model import Policy
from migwarden.render import stack, stored_policy
from migwarden.validation import check_policy
from tests.builders import GPU, MEDIUM, SMALL, resolver_of
from tests.cli.invoke import invoke
from tests.policy.test_slips import problems_of

LARGE = "nvidia.com/mig-3g.47gb"
EXAMPLE = """\
version: 1
departments:
  science:
    gpuBudget: {slices: 24, gpu: 8}
    gpuLimit: {slices: 18}
projects:
  vision:
    department: science
    gpus: {slices: 14, 1g.12gb: any, 2g.24gb: any, 3g.47gb: 2}
    perUser: {slices: 4}
    borrow: {1g.12gb: 7}
    workloads:
      interactive: {defaults: {runtime: 8h}, rules: {runtime: {max: 24h}}}
  speech: {department: science, gpus: {slices: 4, 1g.12gb: any, gpu: 2}}
  fixed: {department: science, gpus: {3g.47gb: 1}}
  outside: {gpus: {slices: 20, 1g.12gb: any}}
  open: {}
loans:
  - {to: speech, from: vision, gpus: {slices: 4}, start: 2097-03-01, until: 2097-03-15, reason: A deadline}
"""
FIRST_ADDED_LINE = 20


def with_loans(*loans):
    return EXAMPLE + "".join(f"  - {{{loan}, reason: r}}\n" for loan in loans)


def grant(resolver, project, moment):
    return amounts.as_written(resolver.project(project).grant_at(datetime.fromisoformat(moment).replace(tzinfo=UTC)))


def test_the_quota_is_the_grant_plus_borrow_plus_every_loan_listed():
    resolver = resolver_of(with_loans("to: fixed, from: speech, gpus: {gpu: 1}, until: 2001-01-01"))
    hard = {name: resolver.project(name).hard({}) for name in ("vision", "speech", "fixed")}
    counts = {
        name: {key.removeprefix("requests."): n for key, n in own.items() if "requests" in key}
        for name, own in hard.items()
    }
    assert counts == {
        "vision": {SMALL: "21", MEDIUM: "7", LARGE: "2"},
        "speech": {SMALL: "8", GPU: "2"},
        "fixed": {LARGE: "1", GPU: "1"},
    }


@pytest.mark.parametrize(
    ("moment", "lent"),
    [("2097-02-28T23:59:59", 0), ("2097-03-01T00:00:00", 4), ("2097-03-15T23:59:59", 4), ("2097-03-16T00:00:00", 0)],
)
def test_a_loan_runs_from_its_first_day_through_its_last(moment, lent):
    resolver = resolver_of(EXAMPLE)
    assert [grant(resolver, name, moment)["slices"] for name in ("vision", "speech")] == [14 - lent, 4 + lent]


def test_a_time_has_its_zone_and_the_last_day_of_all_is_a_day_like_any():
    timed = "to: speech, gpus: {gpu: 1}, start: 2097-01-01T10:00:00+02:00, until: 2097-01-01t09:00:00z"
    resolver = resolver_of(with_loans(timed, "to: fixed, gpus: {gpu: 1}, until: 9999-12-31"))
    moments = ("07:59:59", "08:00:00", "09:00:00")
    assert [grant(resolver, "speech", f"2097-01-01T{moment}")[GPU] for moment in moments] == [2, 3, 2]
    assert grant(resolver, "fixed", "9999-12-31T12:00:00")[GPU] == 1


def test_a_lent_profile_takes_its_slices_with_it():
    resolver = resolver_of(with_loans("to: fixed, from: vision, gpus: {3g.47gb: 1, 1g.12gb: 2}, until: 2097-01-01"))
    assert grant(resolver, "vision", "2090-01-01") == {SMALL: "any", MEDIUM: "any", LARGE: 1, "slices": 9}
    assert grant(resolver, "fixed", "2090-01-01") == {SMALL: 2, LARGE: 2}


@pytest.mark.parametrize(
    ("loans", "cause"),
    [
        (["to: speach, gpus: {gpu: 1}, until: 2097-01-01"], 'unknown project "speach"; did you mean "speech"?'),
        (["to: speech, from: nobody, gpus: {gpu: 1}, until: 2097-01-01"], 'unknown project "nobody"'),
        (["to: speech, from: speech, gpus: {gpu: 1}, until: 2097-01-01"], "cannot lend to itself"),
        (["to: open, gpus: {gpu: 1}, until: 2097-01-01"], '"open" has no grant to change'),
        (["to: fixed, from: vision, gpus: {slices: 1}, until: 2097-01-01"], "only where both sides have slices"),
        (
            ["to: speech, gpus: {gpu: 1}, start: 2097-01-02, until: 2097-01-01"],
            "ends on 2097-01-01, before it starts on",
        ),
        (["to: speech, gpus: {gpu: 1}, until: 2097-02-30"], "no such day"),
        (["to: speech, gpus: {gpu: 1}, until: 2097-02-01T10:00:00"], "has no time zone"),
        (["to: speech, gpus: {gpu: 1}, until: next week"], "is not a day such as"),
        (["to: speech, gpus: {}, until: 2097-01-01"], "must not be empty"),
        (["to: speech, gpus: {1g.12gb: any}, until: 2097-01-01"], 'expected a whole number, not "any"'),
        (["to: speech, from: , gpus: {gpu: 1}, until: 2097-01-01"], "this key is blank"),
        (
            ["to: outside, from: vision, gpus: {slices: 11}, start: 2097-03-15, until: 2097-04-01"],
            'on 2097-03-15, "vision" would lend 15 slices, and it has 14',
        ),
        (
            ["to: fixed, from: vision, gpus: {gpu: 1}, start: 2096-01-01, until: 2097-01-01"],
            f"lend 1 x {GPU}, and it has 0",
        ),
        (
            ["to: speech, gpus: {slices: 4}, start: 2097-05-01, until: 2097-05-02"],
            'on 2097-05-01, the projects of the department "science" would be granted 25 slices, over the budget of 24',
        ),
        (["to: speech, from: outside, gpus: {slices: 4}, until: 2097-01-01"], f"on {datetime.now(UTC).year}-"),
        # These two overdraw only once the other loan has ended.
        (
            [
                "to: outside, from: speech, gpus: {slices: 8}, start: 2097-03-02, until: 2097-03-20",
            ],
            'on 2097-03-16, "speech" would lend 8 slices, and it has 4',
        ),
        (
            [
                "to: speech, gpus: {slices: 6}, start: 2096-01-01, until: 2096-02-01",
                "to: outside, from: vision, gpus: {slices: 3}, until: 2096-01-20",
            ],
            "on 2096-01-21, the projects",
        ),
    ],
)
def test_a_bad_loan_is_one_error_with_its_line(loans, cause):
    (problem,) = problems_of(with_loans(*loans))
    assert (problem.severity, problem.line) == ("error", FIRST_ADDED_LINE)
    assert cause in problem.message


def test_loans_that_follow_each_other_overdraw_nothing_and_one_that_has_ended_only_warns():
    after = "to: outside, from: vision, gpus: {slices: 14}, start: 2097-03-16, until: 2097-04-01"
    (problem,) = problems_of(with_loans(after, "to: outside, from: vision, gpus: {slices: 99}, until: 2020-01-01"))
    assert (problem.severity, problem.line, problem.message) == ("warning", 21, "it ended on 2020-01-01; remove it")


@pytest.mark.parametrize(
    ("old", "new", "severity", "cause"),
    [
        ("slices: 20, ", "", "error", "`any` needs `slices`"),
        ("borrow: {1g.12gb: 7}", "borrow: {1g.12gb: any}", "error", "`any` needs `slices`"),
        ("gpu: 2}", "gpu: any}", "error", "only a MIG profile can be `any`"),
        ("slices: 20", "slices: any", "error", "only a MIG profile can be `any`"),
        ("slices: 20, 1g.12gb: any", "slices: 20", "warning", "there is none"),
        ("perUser: {slices: 4}", "perUser: {slice: 4}", "error", 'did you mean "slices"'),
        ("perUser: {slices: 4}", "perUser: {1g.12gb: any}", "error", "expected a whole number"),
        ("perUser: {slices: 4}", "perUser:", "error", "this key is blank"),
        ("perUser: {slices: 4}", "gpuLimit: {slices: 4}", "error", "it belongs in a department"),
        ("gpuLimit: {slices: 18}", "gpuLimit: {amd.com/gpu: 1}", "error", "is not a GPU"),
        ("slices: 24, gpu", "slices: 20, gpu", "error", "granted 21 slices, over the budget of 20"),
        ("slices: 24, gpu", "slices: 24, 2g.24gb: 6, gpu", "error", f"granted 7 x {MEDIUM}, over the budget of 6"),
        ("runtime: 8h", "runtime: 25h", "error", "the default 25h breaks max 24h"),
        ("runtime: 8h", "runtime: 3600", "error", "is not a duration"),
        ("runtime: 8h", "runtime: ", "error", "this key is blank"),
        ("max: 24h", "max: 30000d", "error", "longer than Kubernetes allows"),
        ("departments:", "tiers: {low: {priority: -100}}\ndepartments:", "error", "above the -100 of gpu-borrowed"),
        ("departments:", "cluster: {gpuClass: {name: gpu-borrowed, priority: 1}}\ndepartments:", "error", "belongs to"),
    ],
)
def test_a_slip_in_a_cap_names_its_cause_and_line(old, new, severity, cause):
    text = EXAMPLE.replace(old, new)
    (problem,) = problems_of(text)
    line = next(
        number for number, (a, b) in enumerate(zip(text.splitlines(), EXAMPLE.splitlines(), strict=False), 1) if a != b
    )
    assert (problem.severity, problem.line) == (severity, line)
    assert cause in problem.message


@pytest.mark.parametrize(("narrower", "is_looser"), [("90m", False), ("2h", False), ("121m", True), ("1d", True)])
def test_a_locked_time_limit_is_compared_as_a_duration(narrower, is_looser):
    def rules(text):
        return f"workloads: {{all: {{rules: {{runtime: {text}}}}}}}"

    wide, narrow = rules("{max: 2h, locked: true}"), rules(f"{{max: {narrower}}}")
    text = f"version: 1\ncluster: {{{wide}}}\nprojects: {{a: {{{narrow}}}}}"
    assert ["loosens a locked rule" in problem.message for problem in problems_of(text)] == [True] * is_looser


def test_the_borrowers_class_exists_only_with_borrow():
    borrowed = resolver_of(EXAMPLE).classes["gpu-borrowed"]
    assert (borrowed.value, borrowed.preempts) == (-100, False)
    assert "gpu-borrowed" not in resolver_of(EXAMPLE.replace("borrow: {1g.12gb: 7}", "")).classes


def test_a_policy_reaches_the_service_whole_from_a_file_or_from_python():
    policy = resolver_of(EXAMPLE).policy
    assert stored_policy.unpack(stored_policy.pack(policy)) == policy
    written = policy.as_written()
    written["loans"][0] |= {"start": date(2097, 3, 1)}
    assert check_policy(written).policy.digest() == policy.digest()
    assert '"const": "any"' in json.dumps(Policy.model_json_schema())


def test_the_outputs_have_every_cap():
    outputs = stack.outputs(resolver_of(EXAMPLE))
    assert outputs["grants"]["vision"] == {SMALL: 14, MEDIUM: 7, LARGE: 2, "slices": 14}
    assert (outputs["per_user"], outputs["borrow"]) == ({"vision": {"slices": 4}}, {"vision": {SMALL: 7}})
    assert (outputs["gpu_limits"], outputs["runtimes"]) == (
        {"science": {"slices": 18}},
        {"vision": {"interactive": 28800}},
    )
    assert [(loan["from"], loan["gpus"], loan["until"]) for loan in outputs["loans"]] == [
        ("vision", {"slices": 4}, "2097-03-15")
    ]


def test_a_removed_cap_is_a_lost_limit():
    without = EXAMPLE.replace("perUser: {slices: 4}", "").replace("gpuLimit: {slices: 18}", "").replace("max: 24h", "")
    loss = lost_limits.of_namespace(resolver_of(EXAMPLE), resolver_of(without), "vision", {})
    assert list(loss.limits) == ["perUser.slices", "gpuLimit.slices", "workloads.interactive.rules.runtime.max"]


def test_explain_shows_the_caps_and_the_loans(tmp_path):
    (tmp_path / "policy.yaml").write_text(with_loans("to: fixed, from: vision, gpus: {3g.47gb: 1}, until: 2097-01-01"))
    shown = " ".join(invoke("explain", "vision", folder=tmp_path, env={"COLUMNS": "200"}).stdout.split())
    for expected in (
        "gpus.1g.12gb any projects.vision",
        "gpuLimit.slices 18 departments.science",
        "perUser.slices 4",
        "borrow.1g.12gb 7",
        "workloads.interactive.rules.runtime.max 24h",
        "to speech {slices: 4} 2097-03-01 2097-03-15 A deadline",
        "at once 2097-01-01 (running)",
        "With the loans that run now, it is granted any 1g.12gb, any 2g.24gb, 1 x 3g.47gb, 11 slices.",
    ):
        assert expected in shown
