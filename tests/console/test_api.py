"""The API of a console without a cluster: what it writes, and what it refuses to."""

import json
import os
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import jsonschema
import psutil
import pytest

from migwarden.console.policy_file import PolicyFile, StaleError
from tests.console.harness import command

OPTICS, PLASMA = (["projects", name, "gpus", "1g.12gb"] for name in ("optics", "plasma"))
MOVE = {"edits": [{"path": OPTICS, "value": 2}, {"path": PLASMA, "value": 2}]}
POD = "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: c, image: i, resources: %s}]}}"
TWO_SLICES = POD % "{limits: {nvidia.com/mig-1g.12gb: 2}}"


def moved(text):
    return text.replace("{1g.12gb: 3}", "{1g.12gb: 2}").replace("1g.12gb: 1\n", "1g.12gb: 2\n")


def test_a_slice_moves_in_one_change_though_the_budget_forbids_its_half(console, policy):
    before = policy.read_text()
    half = console.api.patch("policy", json={"edits": MOVE["edits"][1:]}, headers=console.current())
    assert half.status_code == 422
    (problem,) = half.json()["problems"]
    assert problem["path"] == ["departments", "physics", "gpuBudget", "1g.12gb"]
    assert policy.read_text() == before

    whole = console.api.patch("policy", json=MOVE, headers=console.current())
    assert policy.read_text() == moved(before)
    assert whole.headers["ETag"] == console.current()["If-Match"]


@pytest.mark.parametrize("scope", ["cluster", "tiers/lab", "departments/physics", "projects/optics"])
def test_a_scope_that_is_put_back_with_one_more_key_gains_one_line(console, policy, scope):
    before, got = policy.read_text(), console.api.get(f"policy/{scope}")
    put = console.api.put(f"policy/{scope}", json=got.json() | {"ndots": 2}, headers={"If-Match": got.headers["ETag"]})
    assert put.status_code == 200
    assert console.api.get(f"policy/{scope}").json()["ndots"] == 2
    assert [line for line in policy.read_text().splitlines() if line.strip() != "ndots: 2"] == before.splitlines()


def test_a_project_that_is_added_and_deleted_leaves_the_file_as_it_was(console, policy):
    before = policy.read_bytes()
    console.api.put("policy/projects/fluids", json={"tier": "lab"}, headers=console.current()).raise_for_status()
    assert console.api.get("namespaces/fluids/effective").json()["tier"] == "lab"
    console.api.delete("policy/projects/fluids", headers=console.current()).raise_for_status()
    assert policy.read_bytes() == before
    missing = console.api.delete("policy/projects/optic", headers=console.current())
    assert (missing.status_code, missing.json()["detail"]) == (404, 'unknown project "optic"; did you mean "optics"?')


@pytest.mark.parametrize(
    ("method", "path", "body", "reason"),
    [
        ("PUT", "policy/projects/optics", {"tier": "lba"}, "did you mean"),
        ("PUT", "policy/projects/optics", {"gpu": {}}, "unknown key"),
        ("PUT", "policy/projects/Optics", {}, "Kubernetes would refuse the name"),
        ("PUT", "policy/projects/optics", ["tier"], "JSON object"),
        ("PUT", "policy/projects/optics", None, "required"),
        ("PUT", "policy/tiers/lab", {"priority": 1, "workloads": {"all": {"rules": {"gpus": {"max": 9}}}}}, "locked"),
        ("DELETE", "policy/tiers/lab", None, "unknown tier"),
        ("PATCH", "policy", {"edits": [{"path": OPTICS, "value": -1}]}, "greater than or equal to 0"),
        ("PATCH", "policy", {"edits": [{"op": "remove", "path": ["version"]}]}, "required"),
        ("PATCH", "policy", {"edits": [{"path": OPTICS}]}, "needs a value"),
        ("PATCH", "policy", {"edits": [{"path": [], "value": 1}]}, '"edits[0].path'),
        ("PATCH", "policy", {"edits": [{"path": ["cluster", "<<"], "value": {"ndots": 1}}]}, "merge key"),
    ],
)
def test_an_invalid_edit_changes_nothing_and_says_why(console, policy, method, path, body, reason):
    before = policy.read_bytes()
    response = console.api.request(method, path, json=body, headers=console.current())
    assert (response.status_code, policy.read_bytes()) == (422, before)
    assert reason in response.text


@pytest.mark.parametrize(
    "body", [b"{", b"[" * 100_000, b'{"contact": "\\ud800"}', b'{"ndots": NaN}', b"\xff"], ids=lambda body: body[:12]
)
def test_a_body_that_is_not_sound_json_is_refused(console, policy, body):
    before, headers = policy.read_bytes(), console.current() | {"Content-Type": "application/json"}
    response = console.api.put("policy/cluster", content=body, headers=headers)
    assert response.status_code in (400, 422)
    assert response.json()["detail"]
    assert policy.read_bytes() == before


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [("PATCH", "policy", MOVE), ("PUT", "policy/cluster", {}), ("DELETE", "policy/projects/plasma", None)],
)
def test_a_write_is_refused_without_the_etag_of_the_file_as_it_is(console, policy, method, path, body):
    stale = console.current()
    policy.write_text(edited := policy.read_text() + "# written in an editor\n")
    for headers, status, reason in (
        (stale, 412, "has changed"),
        ({}, 428, "If-Match"),
        ({"If-Match": "*"}, 428, "ETag"),
    ):
        response = console.api.request(method, path, json=body, headers=headers)
        assert (response.status_code, policy.read_text()) == (status, edited)
        assert reason in response.json()["detail"]


def test_of_simultaneous_writes_exactly_one_wins(console, policy):
    headers = console.current()

    def write(ndots):
        edits = [{"path": ["cluster", "ndots"], "value": ndots}]
        return console.api.patch("policy", json={"edits": edits}, headers=headers).status_code

    statuses = list(ThreadPoolExecutor(8).map(write, range(8)))
    assert sorted(statuses) == [200] + [412] * 7
    assert f"ndots: {statuses.index(200)}" in policy.read_text()


def test_an_editor_that_saves_while_the_new_file_is_being_written_wins(policy, monkeypatch):
    file = PolicyFile(policy)
    old = file.read()
    monkeypatch.setattr(os, "fsync", lambda _: policy.write_text("version: 1 # theirs\n"))
    with pytest.raises(StaleError):
        file.replace(old, old.with_contents({policy.name: b"version: 1 # ours\n"}))
    assert policy.read_text() == "version: 1 # theirs\n"
    assert list(policy.parent.iterdir()) == [policy]


def test_a_symlink_and_its_targets_mode_survive(console, policy, tmp_path):
    target = tmp_path / "real.yaml"
    target.write_text(before := policy.read_text())
    target.chmod(0o640)
    policy.unlink()
    policy.symlink_to(target)
    console.api.patch("policy", json=MOVE, headers=console.current()).raise_for_status()
    assert policy.is_symlink()
    assert (target.read_text(), stat.S_IMODE(target.stat().st_mode)) == (moved(before), 0o640)
    assert list(tmp_path.iterdir()) == [target]


def test_a_read_only_file_is_not_replaced(console, policy):
    before = policy.read_bytes()
    policy.chmod(0o444)
    response = console.api.patch("policy", json=MOVE, headers=console.current())
    assert (response.status_code, policy.read_bytes()) == (409, before)
    assert "read-only" in response.json()["detail"]


def test_a_file_that_an_editor_broke_or_removed_is_reported(console, policy):
    policy.write_text("version: 1\nprojects: {a: {tier: none}}\n")
    broken = console.api.get("overview")
    assert (broken.status_code, broken.json()["problems"][0]["line"]) == (409, 2)
    policy.unlink()
    assert "cannot read" in console.api.get("policy").json()["problems"][0]["message"]


@pytest.mark.parametrize(
    ("headers", "status", "reason"),
    [
        ({"Authorization": ""}, 401, "token"),
        ({"Authorization": "Bearer guessed"}, 401, "token"),
        ({"Host": "console.example"}, 403, "Host"),
        ({"Host": "127.0.0.1.example"}, 403, "Host"),
        ({"Origin": "http://127.0.0.1:1"}, 403, "Origin"),
        ({"Origin": "null"}, 403, "Origin"),
    ],
)
def test_a_stranger_reads_and_changes_nothing(console, policy, headers, status, reason):
    before = policy.read_bytes()
    for response in (
        console.api.patch("policy", json=MOVE, headers=console.current() | headers),
        console.api.get("policy", headers=headers),
        console.api.get("openapi.json", headers=headers),
    ):
        assert (response.status_code, policy.read_bytes()) == (status, before)
        assert reason in response.json()["detail"]


def test_a_body_of_no_stated_size_or_above_the_limit_is_refused(console):
    assert console.api.post("check", content=iter([b"{}"])).status_code == 411
    assert console.api.post("check", content=b" " * (8 * 2**20 + 1)).status_code == 413


def test_it_listens_on_loopback_only_and_serves_no_page_that_needs_the_internet(console):
    url = httpx.URL(console.address)
    sockets = (socket for child in psutil.Process().children() for socket in child.net_connections("inet"))
    assert {socket.laddr.ip for socket in sockets if socket.laddr.port == url.port} == {"127.0.0.1"}
    assert "default-src 'none'" in console.api.get(url.copy_with(fragment=None)).headers["Content-Security-Policy"]
    assert console.api.get(url.join("/docs")).status_code == 404


def test_impact_previews_the_diff_and_saves_nothing(console, policy):
    before = policy.read_bytes()
    preview = console.api.post("impact", json=MOVE).json()
    assert [line for line in preview["diff"].splitlines()[2:] if line[0] == "+"] == [
        "+    gpus: {1g.12gb: 2}    # until the thesis is in",
        "+      1g.12gb: 2",
    ]
    assert (preview["valid"], preview["impact"], policy.read_bytes()) == (True, None, before)
    assert "no cluster" in preview["cluster"]["error"]


def test_check_judges_by_the_file_or_by_unsaved_edits(console):
    trial = {"manifests": TWO_SLICES, "namespace": "plasma"}
    (now,) = console.api.post("check", json=trial).json()["verdicts"]
    (then,) = console.api.post("check", json=trial | MOVE).json()["verdicts"]
    assert (now["allowed"], then["allowed"]) == (False, True)
    assert "+  priorityClassName: tier-lab" in then["diff"].splitlines()
    assert "manifest:2" in console.api.post("check", json={"manifests": "a: 1\n b: 2"}).json()["detail"]


def test_a_namespace_whose_tier_cannot_be_known_says_so(console):
    assert "labels were not read" in console.api.get("namespaces/seminar/effective").json()["notes"][0]


def test_the_description_types_every_body_and_answer(console):
    paths = console.api.get("openapi.json").json()["paths"]
    operations = [operation for path in paths.values() for operation in path.values()]
    named = {operation["operationId"] for operation in operations}
    assert {"put_project", "preview_edits", "check_manifests"} <= named
    for operation in operations:
        for described in (operation["responses"]["200"], *filter(None, [operation.get("requestBody")])):
            schema = described["content"]["application/json"]["schema"]
            assert {"$ref", "properties"} & schema.get("items", schema).keys(), operation["operationId"]


def test_every_example_fits_its_schema_and_every_request_example_is_accepted(console, policy):
    document = console.api.get("openapi.json").json()
    names = {"tiers": "research", "departments": "science", "projects": "vision", "namespaces": "vision"}
    example = document["paths"]["/api/policy"]["get"]["responses"]["200"]["content"]["application/json"]["example"]
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            request = operation.get("requestBody")
            for message in filter(None, (request, *operation["responses"].values())):
                content = message["content"]["application/json"]
                jsonschema.validate(content["example"], content["schema"] | {"components": document["components"]})
            if request:
                policy.write_text(json.dumps(example["policy"]))
                target = path.removeprefix("/api/").format(name=names.get(path.split("/")[-2]))
                body = request["content"]["application/json"]["example"]
                answer = console.api.request(method, target, json=body, headers=console.current())
                assert answer.status_code == 200, (method, path, answer.text)


@pytest.mark.parametrize(
    ("body", "detail"),
    [
        ('{"manifests": "", "namespace": "Optics"}', 'namespace: Kubernetes would refuse the name "Optics"'),
        ("{}", "manifests: Field required"),
        ("[]", "The body: "),
        ('{"a" 1}', "The body is not JSON, from character 6 on"),
    ],
)
def test_a_bad_request_names_its_field_plainly(console, body, detail):
    answer = console.api.post("check", content=body, headers={"Content-Type": "application/json"})
    assert answer.json()["detail"].startswith(detail)


def test_without_a_cluster_no_verdict_is_certain_and_a_broken_document_hides_no_other(console):
    answer = console.api.post("check", json={"manifests": f"{POD % '{}'}\n---\na: 1\n b: 2", "namespace": "plasma"})
    ((verdict,), (unreadable,)) = answer.json()["verdicts"], answer.json()["unreadable"]
    assert (verdict["allowed"], verdict["outcome"]) == (True, "unknown")
    assert "without the cluster" in verdict["unknown"][0]
    assert unreadable.startswith("manifest:4")


def test_a_broken_policy_or_a_taken_port_ends_the_command_with_a_reason(console, policy, tmp_path):
    def refusal(*options):
        done = subprocess.run(command(policy, tmp_path / "none", *options), capture_output=True, text=True, timeout=120)
        assert (done.returncode, done.stdout) == (2, "")
        return done.stderr

    assert "Pass another --port" in refusal("--port", str(httpx.URL(console.address).port))
    policy.write_text("version: 2\n")
    assert "policy.yaml:1: error" in refusal()
