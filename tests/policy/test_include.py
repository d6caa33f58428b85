# ruff: noqa: E501
# Messages are compared whole, so they stand on one line each.
import codecs
import json
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

import pytest
import yaml

from migwarden.problems import PolicyError
from migwarden.render.namespace_objects import namespace_objects
from migwarden.validation import check_policy, load_policy, parse_policy
from pulumi_migwarden.arguments import read_arguments
from tests import teams
from tests.cli.invoke import invoke
from tests.generators import SEEDS, random_scope, some
from tests.teams import POLICY, VISION

X = "teams/science/x.yaml"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    (tmp_path / "repository").mkdir()
    monkeypatch.chdir(tmp_path / "repository")


def load(policy=POLICY, **files):
    return load_policy(teams.write(Path(), policy, **files))


def errors(policy=POLICY, **files):
    with pytest.raises(PolicyError) as raised:
        load(policy, **files)
    return [str(problem) for problem in raised.value.problems if problem.severity == "error"]


def test_the_files_make_the_policy_that_one_file_would():
    whole = yaml.safe_load(POLICY)
    del whole["departments"]["science"]["include"]
    for text in (teams.SPEECH, VISION):
        own = yaml.safe_load(text)
        whole["projects"] |= {name: project | {"department": "science"} for name, project in own["projects"].items()}
        whole["loans"] += own.get("loans", [])
    loaded = load()
    assert loaded.resolver.digest == check_policy(whole).resolver.digest
    assert check_policy(loaded.policy).resolver.digest == loaded.resolver.digest


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + VISION.replace("\n", "\r\n").encode(),
        VISION.encode("utf-16"),
        f"---\n# nothing\n---\n{VISION}---\n",
        VISION.replace("slices: 4", 'slices: "4"'),
        json.dumps(yaml.safe_load(VISION), indent="\t"),
        f"version: 1\nloans:\n{VISION}    department: science\n",
    ],
)
def test_a_file_as_people_save_it_means_the_same(saved):
    assert load(vision=saved).resolver.digest == load().resolver.digest


def test_empty_and_hidden_files_and_a_second_glob_for_the_same_files_add_nothing():
    plain = load().resolver.digest
    twice = POLICY.replace("include: teams/science/*.yaml", "include: [teams/science/*.yaml, ./teams/*/vision.yaml]")
    loaded = load(twice, **{"new": "# to come\n", "blank": "projects:\n", ".#vision": "{"})
    assert (loaded.resolver.digest, [own.file for own in loaded.warnings]) == (plain, ["teams/science/new.yaml"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("projects:\n  vision: {}", f"{X}:2: error: projects.vision: this project is defined twice (see projects.vision, teams/science/vision.yaml:3)"),
        ("projects:\n  sci-core: {}", f"{X}:2: error: projects.sci-core: this project is defined twice (see projects.sci-core, policy.yaml:23)"),
        ("projects:\n  web: {tier: research}", f"{X}:2: error: projects.web: this name is not among the department's namespaces: sci-*, vision (see departments.science.namespaces, policy.yaml:15)"),
        ("projects:\n  sci-fi: {tier: research}", f'{X}:2: error: projects.sci-fi: the department "arts" lists this namespace; only one that alone names it in full gets it (see departments.arts.namespaces, policy.yaml:19)'),
        ("projects:\n  sci-x:\n    tier: production", f"{X}:3: error: projects.sci-x.tier: this project needs one of the department's tiers: research (see departments.science.tiers, policy.yaml:14)"),
        ("projects:\n  sci-x:", f"{X}:2: error: projects.sci-x.tier: this project needs one of the department's tiers: research (see departments.science.tiers, policy.yaml:14)"),
        ("projects:\n  sci-x: {tier: reserch}", f'{X}:2: error: projects.sci-x.tier: unknown tier "reserch"; did you mean "research"?'),
        ("projects:\n  sci-x:\n    tier: research\n    nodePools: [reserved]", f"{X}:4: error: projects.sci-x.nodePools: choose among the department's node pools: h100, a100 (see departments.science.nodePools, policy.yaml:16)"),
        ("projects:\n  sci-x:\n    tier: research\n    nodePools: null", f"{X}:4: error: projects.sci-x.nodePools: choose among the department's node pools: h100, a100 (see departments.science.nodePools, policy.yaml:16)"),
        ("projects:\n  sci-x:\n    mode: observe", f'{X}:3: error: projects.sci-x.mode: only the policy\'s own file may set "mode"; an included file may set tier, gpus, perUser, contact, workloads, nodePools'),
        ("projects:\n  sci-x:\n    gpu: {}", f'{X}:3: error: projects.sci-x.gpu: unknown key "gpu"; did you mean "gpus"?'),
        ("projects:\n  sci-x:\n    department: arts", f'{X}:3: error: projects.sci-x.department: this file\'s projects belong to the department "science"; remove this key'),
        ("\ntiers: {}", f'{X}:2: error: tiers: only the policy\'s own file may set "tiers"; an included file may set projects, loans'),
        ("version: 2", f"{X}:1: error: version: this release reads version 1 only"),
        ("- sci-x", f"{X}:1: error: an included file is a mapping with `projects`, and perhaps `loans`"),
        ("projects: [sci-x]", f"{X}:1: error: projects: expected a mapping of projects by name"),
        ("projects:\n\tsci-x: {}", f"{X}:2: error: this line is indented with a tab, and YAML allows only spaces; replace the tab"),
        ("projects: {}\n---\nloans: []", f"{X}:3: error: a policy is one document, and this is a second"),
        ("projects:\n  sci-x: {tier: research}\n  sci-x: {}", f'{X}:3: error: duplicate key "sci-x", first set on line 2'),
        ("projects:\n  sci-x:\n    tier: research\n    gpus: {gpu: many}", f'{X}:4: error: projects.sci-x.gpus.gpu: expected a whole number, not "many"'),
        ("projects:\n  sci-x:\n    tier: research\n    perUser:", f"{X}:4: error: projects.sci-x.perUser: this key is blank, which would loosen the policy; give it amounts, or write null for no cap"),
        ("loans:\n  - {to: vision, from: arts-film, gpus: {slices: 1}, until: 2099-01-01, reason: r}", f'{X}:2: error: loans[0].from: "arts-film" is not in the department "science"; such a loan belongs in the policy\'s own file (see projects.arts-film, policy.yaml:22)'),
        ("loans:\n  - {to: vision, gpus: {slices: 7}, until: 2099-01-01}", f"{X}:2: error: loans[0].reason: this key is required"),
        ("projects:\n  sci-x: {tier: research, gpus: {gpu: 3}}", 'policy.yaml:17: error: departments.science.gpuBudget.gpu: its projects are granted 3 x nvidia.com/gpu, over the budget of 2; grant less, or write "gpu: 3" here'),
    ],
)  # fmt: skip
def test_each_error_names_its_own_file_and_line(text, expected):
    assert errors(x=text) == [expected]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("teams/science/*.yaml", "team/*.yaml", "\"team/*.yaml\" matches no file in the policy's folder, other than the policy"),
        ("teams/science/*.yaml", '"*.yaml"', "\"*.yaml\" matches no file in the policy's folder, other than the policy"),
        ("teams/science/*.yaml", "../*.yaml", "\"../*.yaml\" leaves the policy's folder; write a path within it, such as teams/*.yaml"),
        ("teams/science/*.yaml", "/etc/*", "\"/etc/*\" leaves the policy's folder; write a path within it, such as teams/*.yaml"),
        ("teams/science/*.yaml", "teams/science", "teams/science: it is not a file; to include the files in a folder, add /*.yaml"),
        ("teams/science/*.yaml", "teams/**/*.yaml", "** is not supported; list a glob for each depth, such as [teams/*.yaml, teams/*/*.yaml]"),
        ("    gpuBudget: {slices: 14, gpu: 2}\n", "", "a department with `include` needs `gpuBudget`, which bounds what its files grant"),
        ("    tiers: [research]\n", "", "a department with `include` needs `tiers`, the tiers that its files may use"),
        ("    namespaces: [sci-*, vision]\n", "", "a department with `include` needs `namespaces`, the names that its files may use, such as [science-*]"),
    ],
)  # fmt: skip
def test_a_bad_include_is_an_error_on_its_line(old, new, expected):
    assert errors(POLICY.replace(old, new)) == [f"policy.yaml:13: error: departments.science.include: {expected}"]


def test_a_link_brings_in_neither_a_file_from_outside_nor_another_departments(tmp_path):
    load()
    (tmp_path / "secret").write_text("password: hunter2")
    Path(X).symlink_to(tmp_path / "secret")
    assert errors() == [
        f"policy.yaml:13: error: departments.science.include: {X}: it is a link that leaves the policy's folder"
    ]
    Path(X).unlink()
    both = POLICY.replace("  arts:\n", "  arts:\n    include: arts.yaml\n")
    Path("arts.yaml").symlink_to("teams/science/vision.yaml")
    assert errors(both) == [
        "policy.yaml:19: error: departments.arts.include: arts.yaml is included by two departments (see departments.science.include, line 13)"
    ]


def test_a_glob_gives_no_system_namespace_away():
    policy = POLICY.replace("[sci-*, vision]", '["*"]').replace("[arts-*, sci-fi]", "[]")
    [error] = errors(policy, x="projects:\n  calico-system: {tier: research}")
    assert "this is a system namespace" in error


def test_a_policy_that_is_no_file_cannot_include():
    for read in (lambda: parse_policy(POLICY.encode()), lambda: check_policy(yaml.safe_load(POLICY))):
        with pytest.raises(PolicyError, match="only a policy that is read from a file can include others"):
            read()


def test_pulumi_and_render_deploy_the_included_projects():
    load()
    from_pulumi, *_ = read_arguments({"policy_file": "policy.yaml", "image": "i"})
    assert "sci-speech" in from_pulumi.policy.projects
    for output in ("yaml", "terraform"):
        assert "sci-speech" in invoke("render", "--image", "i", "--format", output, folder=Path()).stdout


def test_the_files_share_one_limit_of_size():
    big = f"# {'x' * 3 * 2**20}\n"
    [error] = errors(a=big, b=big, c=big)
    assert error.endswith("teams/science/c.yaml: with this file, the policy is larger than the limit of 8 MiB")
    laughs = f"a: &a {'x' * 2**20}\nb: [*a, *a, *a, *a]\n"
    assert "its aliases make the file larger than the limit of 8 MiB" in errors(a=laughs, b=laughs, c="")[-1]


OUTSIDE = {
    "arts-film": {},
    "arts-new": {},
    "sci-fi": {},
    "web": {"tier": "production"},
    "cattle-x": {},
    "kube-system": {},
}
NAMES = ["sci-a", "sci-b", "vision", "sci-speech", "sci-core", *OUTSIDE]
GRANTS = [{"slices": n, "1g.12gb": "any"} for n in (0, 2, 5, 9)] + [
    {"3g.47gb": 1},
    {"3g.47gb": 2},
    {"gpu": 1},
    {"gpu": 2},
]


def random_file(rng):
    """Mostly within the rules, so that one step outside them is all that could make it invalid."""

    def name():
        return rng.choice(NAMES if rng.random() < 0.15 else NAMES[:2])

    def project():
        usual = {"tier": "research", "gpus": rng.choice(GRANTS)} | some(rng, 0.3, nodePools=[["h100"]], perUser=[None])
        scope = random_scope(rng)
        other = {key: scope[key] for key in scope if rng.random() < (0.5 if key == "workloads" else 0.05)}
        wild = some(
            rng, 0.04, tier=[None, "production"], department=[None, "arts"], gpus=[None], nodePools=[None, ["reserved"]]
        )
        return usual | other | wild

    def loan():
        days = rng.choice([{"until": "2099-01-01"}, {"start": "2090-01-01", "until": "2090-01-09"}])
        sides = {"to": rng.choice([name(), "vision"])} | some(rng, 0.5, **{"from": [name(), "vision", "sci-core"]})
        return (
            sides
            | days
            | {"gpus": rng.choice([{"slices": 1}, {"slices": 4}, {"gpu": 1}, {"1g.12gb": 1}]), "reason": "r"}
        )

    sections = some(
        rng, 0.02, cluster=[{"gpus": None}], exceptions=[[]], departments=[{"arts": {}}], prices=[{"gpu": 0}]
    )
    return {
        "projects": {name(): project() for _ in range(rng.randrange(3))},
        "loans": [loan() for _ in range(rng.randrange(3))],
    } | sections


@pytest.mark.parametrize("seed", SEEDS)
def test_no_content_of_a_file_changes_another_department_or_passes_the_budget(seed):
    def outside(resolver):
        scopes = {name: resolver.namespace(name, labels) for name, labels in OUTSIDE.items()}
        objects = [namespace_objects(scopes[name], name, labels) for name, labels in OUTSIDE.items()]
        return scopes, objects, resolver.classes, resolver.pools

    rng, outcomes, before = Random(seed), Counter(), outside(load().resolver)
    moments = [
        datetime.now(UTC),
        *(datetime(2089, 12, 31, tzinfo=UTC) + timedelta(days) for days in (0, 1, 9, 10, 9999)),
    ]
    for _ in range(400):
        text = yaml.safe_dump(random_file(rng))
        try:
            resolver = load(x=text).resolver
        except PolicyError:
            outcomes["refused"] += 1
            continue
        assert outside(resolver) == before, text
        own = [resolver.project(name) for name in resolver.policy.projects.keys() - {"arts-film"}]
        for project in own:
            assert (project.department, project.tier, project.observe) == ("science", "research", False), text
            assert project.node_pools and set(project.node_pools) <= {"h100", "a100"}, text
        for moment in moments:
            grants = [{kind.short_name: n for kind, n in project.grant_at(moment).items()} for project in own]
            slices = sum(g.get("slices", g.get("1g.12gb", 0) + 3 * g.get("3g.47gb", 0)) for g in grants)
            assert (slices <= 14, sum(g.get("gpu", 0) for g in grants) <= 2) == (True, True), text
            outcomes["near the budget"] += slices >= 12
        outcomes["taken"] += 1
    assert min(outcomes[key] for key in ("refused", "taken", "near the budget")) > 20, outcomes
