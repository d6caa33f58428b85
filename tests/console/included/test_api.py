"""The API of a console whose policy includes files: which file each edit reaches, and that all do or none."""

import codecs
import errno
import os
from pathlib import Path

import pytest

from migwarden.console import changes
from migwarden.console.policy_file import PolicyFile, StaleError
from migwarden.console.replacing import UnwritableError
from migwarden.yamlio.edits import Edit
from tests import teams
from tests.console.included.files import OWN, SPEECH, VISION, changed_since, texts

MOVE = [
    {"path": ["projects", "vision", "gpus", "slices"], "value": 3},
    {"path": ["projects", "sci-speech", "gpus", "slices"], "value": 4},
]
MOVED = {VISION: teams.VISION.replace("slices: 4", "slices: 3"), SPEECH: teams.SPEECH.replace("slices: 3", "slices: 4")}
NEW = {"tier": "research", "department": "science", "gpus": {"gpu": 1}}
LOAN = {"to": "vision", "gpus": {"slices": 1}, "until": "2099-02-02", "reason": "A demo"}
INCLUDE = ["departments", "science", "include"]


def setting(*path_and_value):
    return {"path": path_and_value[:-1], "value": path_and_value[-1]}


def removal(*path):
    return {"op": "remove", "path": path}


def patch(console, *edits, headers=None):
    return console.api.patch("policy", json={"edits": edits}, headers=headers or console.current())


def test_the_whole_policy_is_shown_with_each_entrys_file(console, folder):
    got = console.api.get("policy").json()
    policy = got["policy"]
    assert [(file["name"], file["department"]) for file in got["files"]] == [
        (OWN, None),
        (SPEECH, "science"),
        (VISION, "science"),
    ]
    assert policy["departments"]["science"]["include"] == ["teams/science/*.yaml"]
    assert [project["file"] for project in policy["projects"].values()] == [OWN, OWN, SPEECH, VISION]
    assert [loan["file"] for loan in policy["loans"]] == [OWN, SPEECH]
    everything = [setting(section, value) for section, value in policy.items()]
    before = texts(folder)
    assert (patch(console, *everything).json()["files"], changed_since(before, folder)) == ([], {})


def test_slices_move_between_two_teams_files_and_no_other_is_touched(console, folder):
    before, own = texts(folder), (folder / OWN).stat().st_ino
    saved = patch(console, *MOVE)
    assert changed_since(before, folder) == MOVED
    assert (folder / OWN).stat().st_ino == own
    assert saved.json()["files"] == [SPEECH, VISION]
    assert [line for line in saved.json()["diff"].splitlines() if line[:3] == "+++"] == [
        f"+++ {SPEECH}",
        f"+++ {VISION}",
    ]
    assert saved.headers["ETag"] == console.current()["If-Match"]


@pytest.mark.parametrize("dropped", [(), ("file",), ("file", "department")])
def test_a_project_that_is_put_back_stays_in_its_file_and_gains_only_its_new_key(console, folder, dropped):
    before, got = texts(folder), console.api.get("policy/projects/vision").json()
    body = {key: value for key, value in got.items() if key not in dropped} | {"contact": "desk"}
    console.api.put("policy/projects/vision", json=body, headers=console.current()).raise_for_status()
    assert changed_since(before, folder) == {VISION: teams.VISION + "    contact: desk\n"}


def test_a_team_file_keeps_its_mark_line_ends_version_and_department(console, folder):
    text = "version: 1\n" + teams.VISION + "    department: science\nloans:\n"
    (folder / VISION).write_bytes(written := codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode())
    patch(console, MOVE[0]).raise_for_status()
    assert (folder / VISION).read_bytes() == written.replace(b"slices: 4", b"slices: 3")


@pytest.mark.parametrize(
    ("name", "project", "file"),
    [
        ("sci-vision-lab", NEW, VISION),
        ("sci-maps", NEW, SPEECH),
        ("sci-maps", NEW | {"file": VISION}, VISION),
        ("sci-maps", NEW | {"file": OWN}, OWN),
        ("sci-maps", NEW | {"quota": {"pods": 5}}, OWN),
        ("sci-maps", NEW | {"tier": "production"}, OWN),
        ("maps", NEW, OWN),
        ("arts-maps", NEW | {"department": "arts", "gpus": {}}, OWN),
    ],
)
def test_a_new_project_goes_to_a_team_file_that_may_hold_it(console, folder, name, project, file):
    before = texts(folder)
    console.api.put(f"policy/projects/{name}", json=project, headers=console.current()).raise_for_status()
    ((changed, text),) = changed_since(before, folder).items()
    assert (changed, "department" in text) == (file, file == OWN)
    assert console.api.get(f"policy/projects/{name}").json()["department"] == project["department"]
    console.api.delete(f"policy/projects/{name}", headers=console.current()).raise_for_status()
    assert changed_since(before, folder) == {}


def test_a_team_file_whose_name_is_not_utf_8_is_saved(console, folder):
    renamed = (folder / VISION).rename(folder / os.fsdecode(b"teams/science/visi\xf3n.yaml"))
    patch(console, MOVE[0]).raise_for_status()
    assert renamed.read_text() == MOVED[VISION]


def test_a_new_teams_empty_file_takes_its_first_project(console, folder):
    (folder / "teams/science/maps.yaml").write_text("# The maps group.\n")
    patch(console, setting("projects", "sci-maps", NEW)).raise_for_status()
    written = "# The maps group.\nprojects:\n  sci-maps:\n    tier: research\n    gpus: {gpu: 1}\n"
    assert texts(folder)["teams/science/maps.yaml"] == written


@pytest.mark.parametrize(
    ("loan", "file"),
    [
        (LOAN, VISION),
        (LOAN | {"to": "sci-core", "gpus": {"gpu": 1}}, OWN),
        (LOAN | {"from": "arts-film"}, OWN),
        (LOAN | {"file": SPEECH}, SPEECH),
    ],
)
def test_a_new_loan_goes_to_its_receivers_file_if_that_may_hold_it(console, folder, loan, file):
    before = texts(folder)
    patch(console, setting("loans", 2, loan)).raise_for_status()
    ((changed, text),) = changed_since(before, folder).items()
    assert (changed, text.startswith(before[file]), "A demo" in text, "file" in text) == (file, True, True, False)


def test_loans_stay_in_their_files_when_a_program_sends_them_without(console, folder):
    before, loans = texts(folder), console.api.get("policy").json()["policy"]["loans"]
    loans = [{key: value for key, value in loan.items() if key != "file"} for loan in reversed(loans)]
    patch(console, setting("loans", [loans[0] | {"to": "vision", "from": "sci-speech"}, loans[1]])).raise_for_status()
    turned = teams.SPEECH.replace("to: sci-speech, from: vision", "to: vision, from: sci-speech")
    assert changed_since(before, folder) == {SPEECH: turned}


def test_a_project_moves_to_another_file_and_back_with_its_comments(console, folder):
    before, vision = texts(folder), ("projects", "vision")
    patch(console, setting(*vision, "file", OWN), setting(*vision, "ndots", 2)).raise_for_status()
    lines = teams.VISION.partition("projects:\n")[2] + "    department: science\n    ndots: 2\n"
    assert changed_since(before, folder) == {
        OWN: teams.POLICY.replace("loans:", lines + "loans:"),
        VISION: "# The vision group.\nprojects: {}\n",
    }
    patch(console, setting(*vision, "file", VISION), removal(*vision, "ndots")).raise_for_status()
    assert changed_since(before, folder) == {}


@pytest.mark.parametrize(
    ("edits", "path", "place", "reason"),
    [
        ([setting("projects", "vision", "ndots", 2)], "projects vision ndots", (VISION, 7), "only the policy's own"),
        (
            [setting("projects", "vision", "tier", "production")],
            "projects vision tier",
            (VISION, 4),
            "department's tiers",
        ),
        ([setting("projects", "vision", "department", "arts")], "projects vision department", None, "another file"),
        ([setting("projects", "vision", "department", None)], "projects vision department", None, "another file"),
        ([setting("projects", "vision", "file", "../x.yaml")], "projects vision file", None, "unknown file"),
        ([setting("loans", 1, "until", "soon")], "loans 1 until", (SPEECH, 6), "not a day"),
        ([setting("loans", 2, LOAN | {"to": "nobody"})], "loans 2 to", (OWN, 26), "unknown project"),
        ([setting(*INCLUDE, ["../*.yaml"])], "departments science include 0", (OWN, 13), "leaves the policy's folder"),
        ([setting(*INCLUDE, ["none/*"])], "departments science include 0", (OWN, 13), "matches no file"),
        ([setting(*INCLUDE, [VISION]), MOVE[1]], "", None, "also take it out of the policy"),
    ],
)
def test_a_refused_edit_names_its_field_file_and_line(console, folder, edits, path, place, reason):
    before, refused = texts(folder), patch(console, *edits)
    assert (refused.status_code, changed_since(before, folder)) == (422, {})
    (problem,) = (each for each in refused.json()["problems"] if each["severity"] == "error")
    assert " ".join(map(str, problem["path"])) == path
    assert (problem["file"], problem["line"]) == (place or (None, None))
    assert reason in problem["message"]
    preview = console.api.post("impact?live=false", json={"edits": edits}).json()
    assert (preview["valid"], preview["problems"]) == (False, refused.json()["problems"])


def test_a_warning_about_a_teams_loan_has_its_index_in_the_whole_policy(console, folder):
    (folder / SPEECH).write_text(teams.SPEECH.replace("2099", "2001"))
    (warning,) = console.api.get("policy").json()["problems"]
    assert (warning["path"], warning["file"], warning["line"]) == (["loans", 1, "until"], SPEECH, 6)


def test_include_is_edited_and_says_which_projects_it_drops(console, folder):
    edits = [setting(*INCLUDE, [VISION, "more/*.yaml"])]
    assert not console.api.post("impact?live=false", json={"edits": edits}).json()["valid"]
    (folder / "more").mkdir()
    (folder / "more/maps.yaml").write_text("projects: {sci-maps: {tier: research}}\n")
    before = texts(folder)
    (warning,) = patch(console, *edits).json()["problems"]
    assert warning["message"] == f"{SPEECH} is no longer included, so the policy loses its projects: sci-speech"
    assert list(changed_since(before, folder)) == [OWN]
    assert list(console.api.get("policy").json()["policy"]["projects"])[2:] == ["vision", "sci-maps"]


@pytest.mark.parametrize(
    "change",
    [
        lambda folder: (folder / VISION).write_text(teams.VISION + "# theirs\n"),
        lambda folder: (folder / OWN).write_text(teams.POLICY + "# theirs\n"),
        lambda folder: (folder / "teams/science/new.yaml").touch(),
        lambda folder: (folder / VISION).rename(folder / "teams/science/sight.yaml"),
        lambda folder: (folder / SPEECH).unlink(),
    ],
    ids=["edited", "own file edited", "appeared", "renamed", "vanished"],
)
def test_a_change_to_any_file_stops_the_whole_save_even_at_the_last_moment(console, folder, change):
    headers, file = console.current(), PolicyFile(folder / OWN)
    outcome = changes.validly_changed(file.read(), [Edit(**edit) for edit in MOVE])
    change(folder)
    before = texts(folder)
    assert patch(console, *MOVE, headers=headers).status_code == 412
    with pytest.raises(StaleError):
        file.replace(outcome.old, outcome.new)
    assert changed_since(before, folder) == {}


@pytest.mark.parametrize("name", [SPEECH, VISION])
def test_one_read_only_file_stops_the_whole_save(console, folder, name):
    before = texts(folder)
    (folder / name).chmod(0o444)
    refused = patch(console, *MOVE)
    assert (refused.status_code, refused.json()["detail"]) == (409, f"{name} is read-only. Nothing was saved.")
    assert changed_since(before, folder) == {}


def test_a_read_only_file_that_is_not_edited_stops_nothing(console, folder):
    before = texts(folder)
    (folder / OWN).chmod(0o444)
    patch(console, *MOVE).raise_for_status()
    assert changed_since(before, folder) == MOVED


def test_the_first_file_is_put_back_if_the_second_cannot_be_replaced(folder, monkeypatch):
    before, file, rename = texts(folder), PolicyFile(folder / OWN), Path.replace

    def busy(staged, target):
        if target.name == "vision.yaml":
            assert texts(folder)[SPEECH] == MOVED[SPEECH]
            raise OSError(errno.EBUSY, os.strerror(errno.EBUSY))
        return rename(staged, target)

    outcome = changes.validly_changed(file.read(), [Edit(**edit) for edit in MOVE])
    monkeypatch.setattr(Path, "replace", busy)
    with pytest.raises(UnwritableError, match=r"vision\.yaml: .* Nothing was saved"):
        file.replace(outcome.old, outcome.new)
    assert changed_since(before, folder) == {}


def test_a_team_file_that_became_a_link_out_of_the_folder_is_not_written(console, folder, tmp_path):
    headers, outside = console.current(), tmp_path / "vision.yaml"
    outside.write_text(teams.VISION)
    (folder / VISION).unlink()
    (folder / VISION).symlink_to(outside)
    assert patch(console, *MOVE, headers=headers).status_code == 412
    assert "leaves the policy's folder" in console.api.get("policy").json()["problems"][0]["message"]
    assert outside.read_text() == teams.VISION


def test_a_draft_is_merged_with_what_another_team_saved(console, folder):
    base = console.api.get("policy").json()["policy"]
    mine = base | {"loans": [base["loans"][0] | {"reason": "Mine"}, base["loans"][1]]}
    (folder / SPEECH).write_text(teams.SPEECH.replace("A deadline", "Theirs"))
    before, merged = texts(folder), console.api.post("merge", json={"base": base, "mine": mine}).json()
    assert merged["conflicts"] == []
    patch(console, *merged["edits"], headers={"If-Match": merged["etag"]}).raise_for_status()
    assert changed_since(before, folder) == {OWN: teams.POLICY.replace("A premiere", "Mine")}
    asked = {"section": "projects", "department": "science", "edits": MOVE}
    inherited = console.api.post("inherited", json=asked).json()
    assert {each["path"][0]: each["value"] for each in inherited} == {"gpus": {}, "nodePools": ["h100", "a100"]}
