"""`diff`, and the rest of what a pull request uses: annotations and pre-commit hooks."""

import json
import os
import re
import shlex
from random import Random

import jsonschema
import pytest
import yaml
from markdown_it import MarkdownIt

from migwarden.admission import verdict
from migwarden.admission.review import Review
from migwarden.kube.pod import as_pod
from migwarden.problems import PolicyError
from migwarden.programs import run
from migwarden.render.namespace_objects import namespace_objects
from migwarden.reports.diff import changes
from migwarden.validation import check_policy
from tests import teams
from tests.builders import SMALL, facts_of, pod, policy_text
from tests.cli.invoke import invoke
from tests.docs.pages import ROOT
from tests.generators import SEEDS, random_pod, random_policy, random_scope
from tests.probes import apply_policy
from tests.sharing import gpu_pod, running
from tests.teams import POLICY, SPEECH, VISION

PATH = {"PATH": os.environ["PATH"]}
HOSTILE = "`x` ``y`` | @all <img src=x> [a](http://b) \n## c \x1b[31m 100% ::error::"


@pytest.fixture
def compare(tmp_path):
    def call(old, new, *more):
        (tmp_path / "old.yaml").write_text(old)
        (tmp_path / "new.yaml").write_text(new)
        return invoke("diff", "old.yaml", "new.yaml", *more, folder=tmp_path)

    return call


def test_like_changes_are_folded_and_a_project_that_overrides_them_is_left_out(compare):
    def policy(pods, small):
        projects = {name: {"tier": "t", "gpus": {"1g.12gb": small if name == "a" else 1}} for name in "abc"}
        return policy_text(
            tiers={"t": {"priority": 1, "quota": {"pods": pods}}},
            projects=projects | {"d": {"tier": "t", "quota": {"pods": 1}}},
        )

    done = compare(policy(10, 1), policy(20, 3))
    assert done.returncode == 1
    assert done.stdout.splitlines() == [
        "namespaces with the label tier=t that are not projects, a, b, c",
        "  quota.pods: 10 -> 20",
        "",
        "a",
        "  gpus.1g.12gb: 1 -> 3",
    ]


def test_another_way_to_write_the_same_is_no_change(compare):
    old = """
    version: 1
    cluster: {mode: enforce, stripCpuLimits: false, allowPriorityClasses: [a, b]}
    tiers: {t: {priority: 1}}
    projects:
      a: {tier: t, gpus: {1g.12gb: 2}, quota: {requests.storage: 1Gi}, workloads: {all: {defaults: {runtime: 60m}}}}
    exceptions: [{namespace: a, rule: priority, until: 2020-01-01, reason: over}]
    """
    new = """
    version: 1
    cluster: {allowPriorityClasses: [b, a]}
    tiers: {t: {priority: 1, description: Other words}}
    projects:
      a:  # with a comment
        tier: t
        gpus: {nvidia.com/mig-1g.12gb: "2"}
        quota: {requests.storage: 1024Mi}
        workloads: {all: {defaults: {runtime: 1h}}}
    """
    done = compare(old, new)
    assert (done.returncode, done.stdout) == (0, "Nothing changes in effect.\n")


def test_what_is_not_inherited_shows_too(compare):
    def policy(zone, budget, **more):
        pools = {"p": {"selector": {"zone": zone}}}
        projects = {name: {"department": "d", "gpus": {"gpu": 1}} for name in "ab"}
        return policy_text(
            nodePools=pools,
            departments={"d": {"nodePools": ["p"], "gpuBudget": {"gpu": budget}}},
            projects=projects,
            **more,
        )

    loan = {"to": "a", "from": "b", "gpus": {"gpu": 1}, "until": "2099-01-01", "reason": "r"}
    lifted = {"namespace": "other", "rule": "deviceGuard", "until": "2099-01-01", "reason": "r"}
    new = policy("y", 3, loans=[loan], exceptions=[lifted], cluster={"exclude": ["ci-*"]})
    found = json.loads(compare(policy("x", 2), new, "-o", "json").stdout)["changes"]
    assert {
        (*own["others"], *own["namespaces"]): [tuple(each.values()) for each in own["settings"]] for own in found
    } == {
        ("the cluster",): [("departments.d.gpuBudget.gpu", 2, 3), ("exclude", [], ["ci-*"])],
        ("a", "b"): [("nodePools.p.selector.zone", "x", "y")],
        ("a",): [("loans", None, "1 x gpu from b, until 2099-01-02")],
        ("b",): [("loans", None, "1 x gpu to a, until 2099-01-02")],
        ("other",): [("exceptions", None, "deviceGuard is lifted through 2099-01-01")],
    }


def test_a_changed_lock_shows_where_it_is_all_that_holds(compare):
    def policy(most):
        locked, own = ({"all": {"rules": {"gpus": rule}}} for rule in ({"max": most, "locked": True}, {"max": 1}))
        return policy_text(
            cluster={"workloads": locked},
            projects={"a": {"workloads": own}, "b": {"workloads": own, "mode": "observe"}},
        )

    _, of_projects = json.loads(compare(policy(2), policy(4), "-o", "json").stdout)["changes"]
    assert (of_projects["namespaces"], of_projects["settings"][0]["key"]) == (
        ["b"],
        "workloads.all.rules.gpus.whereLocked.max",
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_a_project_that_it_leaves_out_has_the_same_objects_and_verdicts(seed):
    rng, spared = Random(seed), 0
    for _ in range(60):
        before = random_policy(rng)
        data = before.policy.as_written()
        scope = rng.choice(
            [data["cluster"], *data["tiers"].values(), data["departments"]["d"], *data["projects"].values()]
        )
        scope |= dict(list(random_scope(rng).items())[:1])
        try:
            after = check_policy(data).resolver
        except PolicyError:
            continue
        for name in set("pq") - {name for change in changes(before, after) for name in change.namespaces}:
            spared += before.digest != after.digest
            assert namespace_objects(before.project(name), name, {}) == namespace_objects(after.project(name), name, {})
            for document in (random_pod(rng) for _ in range(5)):
                reviews = (
                    Review(as_pod(document), side.project(name), side, facts_of(side, name)) for side in (before, after)
                )
                old, new = (
                    (verdict.mutation(own) and own.pod.spec, [each.code for each in verdict.denials(own)])
                    for own in reviews
                )
                assert old == new
    assert spared > 10


def test_text_stays_text_in_markdown_and_in_a_terminal(compare):
    old, new = (policy_text(projects={"a": {"contact": contact}}) for contact in ("x", HOSTILE))
    html = MarkdownIt("commonmark").enable("table").render(compare(old, new, "-o", "markdown").stdout)
    assert set(re.findall(r"<(\w+)", html)) == {"h3", "p", "strong", "ul", "li", "code"}
    assert "@all" not in re.sub("<code>.*?</code>", "", html)
    assert "@all &lt;img src=x&gt; [a](http://b) \\n## c" in html
    assert "\x1b" not in compare(old, new).stdout


def test_markdown_fits_into_a_comment(compare):
    old, new = (policy_text(projects={f"p{n}": {"contact": f"{side} {n} " * 20} for n in range(500)}) for side in "ab")
    text = compare(old, new, "-o", "markdown").stdout
    assert (50_000 < len(text) < 65_536, "more lines are left out" in text) == (True, True)


@pytest.fixture
def repository(tmp_path):
    teams.write(tmp_path / "infra")
    for words in (
        ["init", "-b", "main"],
        ["add", "."],
        ["-c", "user.name=CI", "-c", "user.email=ci@example.invalid", "commit", "-m", "Start"],
    ):
        run(["git", *words], cwd=tmp_path)
    return tmp_path


def test_base_reads_the_included_files_of_that_revision(repository):
    assert invoke("diff", "--base", "main", folder=repository, env=PATH).returncode == 0
    teams.write(
        repository / "infra",
        vision=VISION.replace("slices: 4", "slices: 6"),
        new="projects: {sci-new: {tier: research}}",
    )
    (repository / "infra/teams/science/speech.yaml").unlink()
    done = invoke("diff", "--base", "main", "-o", "json", folder=repository, env=PATH)
    found = {
        (name, own["key"]): (own["old"], own["new"])
        for change in json.loads(done.stdout)["changes"]
        for name in change["namespaces"]
        for own in change["settings"]
    }
    assert found["vision", "gpus.slices"] == (4, 6)
    assert (found["sci-new", "project"], found["sci-speech", "project"]) == ((False, True), (True, False))
    assert found["vision", "loans"] == ("2 slices to sci-speech, until 2099-01-02", None)
    assert done.returncode == 1


def test_bad_input_gets_its_cause(repository, tmp_path_factory):
    elsewhere = teams.write(tmp_path_factory.mktemp("elsewhere"))
    (repository / "other.yaml").write_text("version: 1")
    for arguments, words in (
        (["--base", "origin/main"], "Cannot read the revision origin/main"),
        (["--base=--output=stolen"], "Cannot read the revision --output=stolen"),
        (["--base", "main", "other.yaml"], "The revision main has no other.yaml."),
        (["--base", "main", elsewhere], "not a git repository"),
        (["--base", "main", "a", "b"], "Name what to compare"),
        ([], "Name what to compare"),
        (["missing.yaml"], "missing.yaml: error: cannot read the policy"),
    ):
        done = invoke("diff", *arguments, folder=repository, env=PATH)
        assert (done.returncode, words in done.stderr) == (2, True), done


def test_live_adds_the_running_pods_that_would_be_hit(sandbox, compare):
    old, new = (policy_text(projects={"a": {"gpus": grant}}) for grant in ({"1g.12gb": 2}, {"2g.24gb": 1}))
    apply_policy(sandbox, old)
    sandbox.create_namespace("a")
    hit, _ = (running(sandbox, gpu_pod("a", count=count))["metadata"]["name"] for count in (1, 0))
    live = ("--live", "--kubeconfig", sandbox.kubeconfig)
    findings = json.loads(compare(old, new, *live, "-o", "json").stdout)["findings"]
    assert [own["name"] for own in findings if own["kind"] == "Pod"] == [hit]
    assert f"`Pod a/{hit}: mig-not-granted" in compare(old, new, *live, "-o", "markdown").stdout
    assert compare(old, old, *live).stdout.endswith("The change hits no running pod.\n")


def test_annotations_name_each_file_and_line_and_text_stays_text(tmp_path):
    teams.write(tmp_path, **{"a,b: c%": f"projects:\n  sci-x:\n    tier: {json.dumps(HOSTILE)}"})
    for command in (["validate"], ["check", "."]):
        done = invoke(*command, "-o", "github", folder=tmp_path)
        [line] = done.stdout.splitlines()
        assert line.startswith(
            "::error file=teams/science/a%2Cb%3A c%25.yaml,line=3,title=projects.sci-x.tier::unknown tier"
        )
        assert ("100%25" in line, done.stderr, done.returncode) == (True, "", 2)
    teams.write(tmp_path, **{"a,b: c%": ""})
    (tmp_path / "pod.yaml").write_text(f"# A pod.\n{yaml.safe_dump(pod(namespace='vision', gpus={SMALL: 9}))}")
    (tmp_path / "::broken.yaml").write_text("kind: [")
    done = invoke("check", ".", "-o", "github", folder=tmp_path)
    broken, denied = (line for line in done.stdout.splitlines() if line.startswith("::error"))
    assert broken.startswith("::error file=%3A%3Abroken.yaml,line=")
    assert re.match(r"::error file=pod.yaml,line=7,title=Pod vision/pod-\d+::gpu-over-grant: ", denied)
    assert (done.stderr, done.returncode) == ("", 2)


def test_the_hooks_pass_a_sound_commit_and_stop_an_unsound_one(tmp_path):
    hooks = {hook["id"]: hook for hook in yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())}

    def statuses(gpus, **files):
        teams.write(tmp_path, **files)
        (tmp_path / "pod.yaml").write_text(yaml.safe_dump(pod(namespace="vision", gpus={SMALL: gpus})))
        changed = ["policy.yaml", "teams/science/vision.yaml", "pod.yaml"]
        given = (
            [*shlex.split(hook["entry"])[1:], *changed * hook.get("pass_filenames", True)] for hook in hooks.values()
        )
        return [invoke(*words, folder=tmp_path).returncode for words in given]

    assert [statuses(1), statuses(9), statuses(1, vision="projects: {web: {}}")] == [[0, 0], [0, 1], [2, 2]]


def test_the_schemas_take_the_files_that_are_valid(tmp_path):
    whole, included = (json.loads(invoke("schema", *more, folder=tmp_path).stdout) for more in ([], ["--included"]))
    for schema, text in ((whole, POLICY), (included, VISION), (included, SPEECH)):
        jsonschema.validate(json.loads(json.dumps(yaml.safe_load(text), default=str)), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"projects": {"a": {"quota": {}}}}, included)
