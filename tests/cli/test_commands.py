import contextlib
import json
import os
import pty
import shutil
import socket
import subprocess
import sys

import pytest
import yaml

from migwarden.validation import load_policy
from tests.builders import MEDIUM, SMALL, container, pod
from tests.cases import POLICIES
from tests.cli.invoke import invoke

GOOD, BAD = (yaml.safe_dump(pod(namespace="vision", gpus={each: 1})) for each in (SMALL, MEDIUM))
READS_THE_POLICY = [("validate",), ("explain", "a"), ("check", "-"), ("audit",), ("usage",), ("render", "--image", "a")]


@pytest.fixture
def run(tmp_path):
    shutil.copy(POLICIES["research"], tmp_path / "policy.yaml")
    return lambda *arguments, stdin="", **env: invoke(*arguments, folder=tmp_path, stdin=stdin.encode(), env=env)


def words(text):
    return " ".join(text.split())


def test_check_exits_with_1_only_when_something_is_denied(run):
    assert [run("check", "-", stdin=text).returncode for text in (GOOD, BAD, f"{GOOD}---\n{BAD}")] == [0, 1, 1]


def test_checks_json_has_the_documented_keys(run):
    (row,) = json.loads(run("check", "-", "-o", "json", stdin=BAD).stdout)
    assert list(row)[:7] == ["kind", "name", "namespace", "allowed", "violations", "warnings", "pod"]
    assert list(row)[7:] == ["outcome", "unknown", "notes", "file", "line"]
    assert (row["allowed"], list(row["violations"][0])) == (False, ["code", "message", "subjects"])


def test_check_walks_folders_and_passes_over_what_is_no_manifest(run, tmp_path):
    for name, text in {
        "a/b/pod.YML": BAD,
        "a/ok.yaml": GOOD,
        ".git/x.yaml": "{",
        "notes.txt": "{",
        "Chart.yaml": "name: a",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    done = run("check", ".", "a/ok.yaml")
    assert "a/b/pod.YML:6" in done.stdout
    assert "1 allowed, 1 denied." in done.stdout


def test_shared_options_may_stand_before_the_command(run, tmp_path):
    (tmp_path / "policy.yaml").rename(tmp_path / "other.yaml")
    done = run("--policy", "other.yaml", "-n", "speech", "-o", "json", "check", "-", stdin=json.dumps(pod()))
    assert json.loads(done.stdout)[0]["namespace"] == "speech"


def test_check_says_when_it_does_not_know_a_namespaces_tier(run):
    assert "add its Namespace to the files" in run("check", "-", stdin=json.dumps(pod())).stderr
    assert run("check", "-", stdin=GOOD).stderr == ""


def test_a_long_table_keeps_the_denied_and_counts_the_rest(run):
    done = run("check", "-", stdin="---\n".join([GOOD] * 205 + [BAD]))
    assert all(each in done.stdout for each in ("mig-not-granted", "and 6 more", "205 allowed, 1 denied."))


@pytest.mark.parametrize("output", ["table", "json"])
def test_a_manifests_text_is_neither_markup_nor_a_control_code(run, output):
    text = json.dumps(pod(container("[red]:smile:\x1b[2J\x9b", gpus={MEDIUM: 1}), namespace="vision"))
    printed = run("check", "-", "-o", output, stdin=text).stdout
    assert "[red]:smile:" in printed
    assert not {"\x1b", "\x9b"} & set(printed)


def test_explain_gives_each_value_its_scope(run):
    explained = json.loads(run("explain", "vision", "-o", "json").stdout)
    values = {each["key"]: (each["value"], each["scope"], each["locked"]) for each in explained["values"]}
    assert values["gpus"] == ({"1g.12gb": 7, "gpu": 4}, "projects.vision", False)
    assert values["nodePools"] == (["h100", "a100"], "departments.science", False)
    assert values["quota.pods"] == ("100", "tiers.research", False)
    assert values["workloads.all.rules.gpus.max"] == ("8", "cluster", True)
    assert values["mode"] == ("enforce", "default", False)


def test_explain_supposes_labels_and_honours_an_opt_out(run):
    assert "quota.pods 200 tiers.serving" in words(run("explain", "web", "-l", "tier=serving").stdout)
    opted_out = run("explain", "web", "-l", "tier=serving", "-l", "resource-governance/custom-quota=true")
    assert "quota.pods" not in opted_out.stdout


def test_explain_says_what_is_special_about_a_namespace(run):
    assert "excluded" in run("explain", "kube-system").stdout
    assert "A scaling study" in run("explain", "-n", "speech").stdout
    assert 'Did you mean the project "vision"?' in run("explain", "visoin").stdout


@pytest.mark.parametrize("columns", [80, 120])
def test_tables_fit_the_terminal_and_break_no_key(run, columns):
    printed = (
        run("explain", "vision", COLUMNS=str(columns)).stdout
        + run("check", "-", stdin=BAD, COLUMNS=str(columns)).stdout
    )
    assert max(map(len, printed.splitlines())) <= columns
    assert "workloads.interactive.rules.profiles.options" in printed


def in_a_terminal(folder, *arguments, **env):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "migwarden", *arguments]
    with subprocess.Popen(command, cwd=folder, env={"TERM": "xterm", **env}, stdout=theirs, stderr=theirs):
        os.close(theirs)
        printed = b""
        with os.fdopen(ours, "rb", buffering=0) as screen, contextlib.suppress(OSError):
            while chunk := screen.read(4096):
                printed += chunk
    return printed.decode()


def test_only_a_terminal_gets_progress_and_colour_unless_no_color_is_set(run, tmp_path):
    (tmp_path / "pod.yaml").write_text(BAD)
    red = "31m"
    printed = in_a_terminal(tmp_path, "check", "pod.yaml")
    assert red in printed
    assert "Checking" in printed
    assert red not in in_a_terminal(tmp_path, "check", "pod.yaml", NO_COLOR="1")
    piped = run("check", "pod.yaml")
    assert ("\x1b" in piped.stdout, piped.stderr) == (False, "")


def test_the_shell_completes_commands_and_projects(run):
    def complete(line):
        return run(_MIGWARDEN_COMPLETE="complete_bash", COMP_WORDS=line, COMP_CWORD=str(line.count(" "))).stdout.split()

    assert complete("migwarden au") == ["audit"]
    assert complete("migwarden explain vi") == ["vision"]
    assert complete("migwarden usage -n sp") == ["speech"]


def test_help_imports_no_machinery():
    command = [sys.executable, "-X", "importtime", "-m", "migwarden", "check", "--help"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in log.splitlines()}
    assert "typer" in imported
    assert not imported & {"rich", "yaml", "kubernetes", "aiohttp", "asyncio", "fastapi", "pulumi"}


def test_init_writes_a_policy_that_observes_and_has_no_warning(tmp_path):
    assert invoke("init", folder=tmp_path).returncode == 0
    loaded = load_policy(tmp_path / "policy.yaml")
    assert loaded.warnings == []
    assert all(each.observe for each in loaded.resolver.all_scopes())
    assert invoke("init", "--policy", "-", folder=tmp_path).stdout == (tmp_path / "policy.yaml").read_text()


@pytest.mark.parametrize("existing", ["policy.yaml", "infra/policy.yaml"])
def test_init_neither_overwrites_nor_hides_a_policy(tmp_path, existing):
    (tmp_path / "infra").mkdir()
    (tmp_path / existing).write_text("mine")
    done = invoke("init", folder=tmp_path)
    assert (done.returncode, f"{existing} exists already" in done.stderr) == (2, True)
    assert [each.read_text() for each in tmp_path.rglob("*.yaml")] == ["mine"]


def test_validate_passes_a_good_policy_and_places_each_error(run, tmp_path):
    assert run("validate").stdout == "policy.yaml is valid (tiers: 2, projects: 3).\n"
    (tmp_path / "policy.yaml").write_text("version: 1\nprojects:\n  a: {tier: gone}\n")
    done = run("validate", "-o", "json")
    assert done.returncode == 2
    assert [(each["file"], each["line"], each["path"]) for each in json.loads(done.stdout)] == [
        ("policy.yaml", 3, "projects.a.tier")
    ]


def test_the_schema_has_the_keys_as_a_policy_spells_them(run):
    schema = json.loads(run("schema").stdout)
    assert {"version", "cluster", "tiers", "nodePools"} <= set(schema["properties"])
    assert "stripCpuLimits" in schema["$defs"]["Project"]["properties"]


@pytest.mark.parametrize("arguments", READS_THE_POLICY, ids=lambda each: each[0])
def test_a_bad_or_missing_policy_ends_every_command_with_2(run, tmp_path, arguments):
    (tmp_path / "policy.yaml").write_text("version: 1\nprojekts: {}\n")
    done = run(*arguments, stdin=GOOD)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("policy.yaml:2: error")
    (tmp_path / "policy.yaml").unlink()
    assert "migwarden init" in run(*arguments).stderr


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (("check", "absent.yaml"), "absent.yaml: error: cannot read it"),
        (("check", "empty"), "this folder has no manifest"),
        (("check", "-"), "no Kubernetes object"),
        (("explain", "Not_A_Name"), "Kubernetes would refuse the name"),
        (("explain",), "Name the namespace"),
        (("explain", "a", "-l", "tier"), "KEY=VALUE"),
        (("explain", "a", "--kubeconfig", "absent"), "does not exist"),
        (("audit",), "no cluster to ask"),
        (("audit", "-n", "Not_A_Name"), "Kubernetes would refuse the name"),
        (("usage", "--kubeconfig", "policy.yaml"), "Cannot use policy.yaml"),
        (("usage", "-o", "xml"), "xml"),
        (("init", "--from-cluster", "--policy", "new.yaml"), "no cluster to ask"),
        (("init", "--policy", "absent/new.yaml"), "cannot write it"),
    ],
)
def test_bad_input_is_named_and_exits_with_2(run, tmp_path, arguments, says):
    (tmp_path / "empty").mkdir()
    done = run(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert says in done.stderr
    assert not (tmp_path / "new.yaml").exists()


def test_a_cluster_that_does_not_answer_is_named_and_check_does_not_ask_it(run, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{closed.getsockname()[1]}"
        config = {
            "clusters": [{"name": "a", "cluster": {"server": server}}],
            "users": [{"name": "a", "user": {"token": "none"}}],
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a", "namespace": "speech"}}],
            "current-context": "a",
        }
        (tmp_path / "config").write_text(json.dumps(config))
        done = run("audit", KUBECONFIG="config")
        checked = run("check", "-", "--kubeconfig", "config", stdin=json.dumps(pod()))
    assert (done.returncode, f"Cannot reach the cluster at {server}" in done.stderr) == (2, True)
    assert "Pod speech/" in checked.stdout
