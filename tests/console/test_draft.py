"""The draft in Chromium: what the forms compute from it, how long it lasts, and how it meets a changed file."""

import json
import multiprocessing
import re
from contextlib import suppress

import pytest
import yaml
from playwright.sync_api import expect

from migwarden.console.policy_file import PolicyFile, StaleError
from tests.console.harness import running_console
from tests.console.steps import go, move, press, save, wait_until_idle

pytestmark = pytest.mark.slow

GRANT = "1g.12gb grant"


def rewrite(policy, old, new):
    text = policy.read_text()
    assert old in text
    policy.write_text(text.replace(old, new))
    return policy.read_text()


def with_an_heir(policy):
    rewrite(policy, "priority: 1000\n", "priority: 1000\n    gpus: {1g.12gb: 3}\n")
    rewrite(policy, "projects:\n", "projects:\n  heir: {tier: lab}\n")


def slices(policy):
    projects = yaml.safe_load(policy.read_text())["projects"]
    return {name: project.get("gpus", {}).get("1g.12gb") for name, project in projects.items()}


def test_adding_a_project_after_the_file_changed_reverts_nothing(page, policy):
    go(page, "edit/projects/plasma")
    page.get_by_label("Contact").fill("the plasma desk")
    go(page, "edit/projects/optics")
    page.get_by_label(GRANT).fill("2")
    page.get_by_label("quota key pods").fill("7")
    go(page, "new")
    rewrite(policy, "{1g.12gb: 3}", "{1g.12gb: 1}")
    policy.write_text(theirs := re.sub(r"  plasma:\n(    .*\n)+", "", policy.read_text()))
    page.get_by_label("Namespace").fill("fluids")
    press(page, "Continue to its grants")
    expect(page.locator("h1")).to_have_text("2 conflicts with the file")

    # They outlast a reload and other pages, and nothing can be saved past them.
    page.reload()
    go(page, "")
    press(page, "Decide")
    grant, removed = (page.get_by_role("region", name=name) for name in ("projects.optics.gpus", "projects.plasma"))
    expect(grant.get_by_role("definition")).to_have_text(["3", "1", "2"])
    expect(removed).to_contain_text("In the fileremovedYourscontact: the plasma desk")
    expect(page.get_by_role("button", name="Save")).to_have_count(0)
    press(page, "Keep the file's for all")
    save(page)
    assert policy.read_text() == theirs.replace("is in\n", "is in\n    quota: {pods: 7}\n  fluids: {}\n")


def test_saving_merges_with_what_was_saved_since_the_review(page, policy):
    go(page, "edit/projects/optics")
    page.get_by_label(GRANT).fill("2")
    page.get_by_label("container memory max").fill("2048Mi")
    go(page, "review")
    rewrite(policy, "{1g.12gb: 3} ", "{mig-1g.12gb: 3, gpu: 0} ")
    theirs = rewrite(policy, "  plasma:", "    limitRange: {max: {memory: 2Gi}} # theirs\n  plasma:")
    press(page, "Save")
    expect(page.get_by_text("Their changes are kept")).to_be_visible()
    assert policy.read_text() == theirs.replace("mig-1g.12gb: 3", "mig-1g.12gb: 2")


def test_my_value_replaces_only_the_one_that_i_was_shown(page, policy):
    go(page, "edit/projects/optics")
    page.get_by_label(GRANT).fill("2")
    go(page, "review")
    rewrite(policy, "{1g.12gb: 3}", "{1g.12gb: 1}")
    press(page, "Save")
    expect(page.get_by_role("definition")).to_have_text(["3", "1", "2"])
    rewrite(policy, "{1g.12gb: 1}", "{1g.12gb: 0}")
    press(page, "Use mine")
    expect(page.get_by_role("definition")).to_have_text(["3", "0", "2"])
    press(page, "Use mine")
    save(page)
    assert slices(policy)["optics"] == 2


def test_a_move_is_dropped_or_undone_whole(page, policy):
    go(page, "edit/projects/optics")
    page.get_by_label("Contact").fill("the optics desk")
    for ending in ("Undo the move projects.plasma.gpus.1g.12gb", "Keep the file's"):
        go(page, "edit/projects/optics")
        move(page, "plasma")
        expect(page.get_by_text("plasma now has 2")).to_be_visible()
        if ending.startswith("Keep"):
            wait_until_idle(page)
            rewrite(policy, "{1g.12gb: 3}", "{1g.12gb: 1}")
            go(page, "review")
            expect(page.get_by_role("definition")).to_have_text(["3", "1", "2", "1", "unchanged", "2"])
        else:
            go(page, "review")
        press(page, ending)
        expect(page.get_by_role("region", name="Changes").get_by_role("listitem")).to_contain_text(["contact"])
        expect(page.get_by_role("region", name="Changes").get_by_role("listitem")).to_have_count(1)
    save(page)
    assert slices(policy) == {"optics": 1, "plasma": 1}


def test_undoing_a_move_to_a_new_project_keeps_that_project(page, policy):
    before = policy.read_text()
    go(page, "new/fluids/lab")
    press(page, "Continue to its grants")
    expect(page.locator("h1")).to_have_text("Project fluids")
    go(page, "edit/projects/optics")
    move(page, "fluids")
    expect(page.get_by_text("fluids now has 1")).to_be_visible()
    go(page, "review")
    press(page, "Undo the move projects.optics.gpus.1g.12gb")
    save(page)
    assert policy.read_text() == before.replace("\nexceptions", "  fluids:\n    tier: lab\n\nexceptions")


def test_forms_inherit_from_the_draft_while_it_is_not_valid(page, policy):
    with_an_heir(policy)
    go(page, "edit/tiers/lab")
    page.get_by_label(GRANT).fill("")
    page.get_by_label("quota key pods").fill("9")
    page.get_by_label("Priority", exact=True).fill("high")
    go(page, "edit/projects/optics")
    expect(page.get_by_label("quota key pods")).to_have_attribute("placeholder", "9")
    move(page, "heir")
    expect(page.get_by_text("First make tiers.lab.gpus.1g.12gb a whole number.")).to_be_visible()

    go(page, "edit/tiers/lab")
    page.get_by_label(GRANT).fill("1")
    go(page, "edit/projects/optics")
    move(page, "heir")
    expect(page.get_by_text("heir now has 2")).to_be_visible()
    go(page, "review")
    press(page, "Undo tiers.lab.priority")
    save(page)
    assert slices(policy) == {"heir": 2, "optics": 2, "plasma": 1}


def test_a_move_conflicts_with_a_change_to_the_grant_that_its_taker_inherited(page, policy):
    with_an_heir(policy)
    go(page, "edit/projects/optics")
    move(page, "heir")
    expect(page.get_by_text("heir now has 4")).to_be_visible()
    rewrite(policy, "    gpus: {1g.12gb: 3}\n", "    gpus: {1g.12gb: 0}\n")
    go(page, "review")
    expect(page.get_by_role("region", name="A move of GPUs")).to_contain_text("tiers.lab.gpus.1g.12gb")


def test_closing_the_tab_asks_first_and_the_next_tab_has_the_draft(page, console):
    go(page, "edit/projects/optics")
    page.get_by_label("Contact").click()
    page.keyboard.type("the optics desk")
    with page.expect_event("dialog") as asked:
        page.close(run_before_unload=True)
    assert asked.value.type == "beforeunload"
    asked.value.accept()
    later = page.context.new_page()
    later.goto(console.page("edit/projects/optics"))
    expect(later.get_by_label("Contact")).to_have_value("the optics desk")


def test_two_tabs_share_one_draft(page, console, policy):
    other = page.context.new_page()
    other.goto(console.page("edit/projects/optics"))
    wait_until_idle(other)
    go(page, "edit/projects/optics")
    page.get_by_label(GRANT).fill("2")
    expect(other.get_by_label(GRANT)).to_have_value("2")
    other.get_by_label("Contact").fill("the optics desk")
    expect(page.get_by_label("Contact")).to_have_value("the optics desk")
    save(page)
    expect(other.get_by_label("Unsaved changes")).to_be_hidden()
    assert (slices(policy)["optics"], "the optics desk" in policy.read_text()) == (2, True)


def test_a_second_console_on_the_file_meets_a_conflict(page, policy):
    with running_console(policy, policy.with_name("no-kubeconfig")) as second:
        other = page.context.new_page()
        other.goto(second.address)
        wait_until_idle(other)
        for tab, count in ((page, "2"), (other, "1")):
            go(tab, "edit/projects/optics")
            tab.get_by_label(GRANT).fill(count)
            go(tab, "review")
        save(page)
        press(other, "Save")
        expect(other.get_by_role("definition")).to_have_text(["3", "2", "1"])
    assert slices(policy)["optics"] == 2


def append_lines(path, count):
    file = PolicyFile(path)
    while count:
        with suppress(StaleError):
            old = file.read()
            file.replace(old, old.with_contents({path.name: old.main.content + b"#\n"}))
            count -= 1


def test_consoles_that_save_at_the_same_moment_lose_nothing(tmp_path):
    path = tmp_path / "policy.yaml"
    path.write_text("version: 1\n")
    with multiprocessing.get_context("spawn").Pool(3) as pool:
        pool.starmap(append_lines, [(path, 150)] * 3)
    assert path.read_text().count("#") == 450


def test_a_draft_outlasts_a_file_that_is_broken_for_a_while(page, policy):
    go(page, "edit/projects/optics")
    page.get_by_label(GRANT).fill("2")
    rewrite(policy, "version: 1", "version: [")
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("has errors")
    rewrite(policy, "version: [", "version: 1 # mended")
    save(page)
    assert slices(policy)["optics"] == 2


def test_what_was_typed_survives_the_checkbox_the_wheel_and_a_redraw(page, policy):
    go(page, "edit/projects/optics")
    typed = {GRANT: "2", "How many to move": "2", "Project to move to": "pla", "New quota key": "serv"}
    for label, text in typed.items():
        page.get_by_label(label).fill(text)
        page.get_by_label(label).hover()
        page.mouse.wheel(0, -100)
    page.get_by_label("Set grants here").uncheck()
    page.get_by_label("Set grants here").check()
    wait_until_idle(page)
    rewrite(policy, "pods: 20", "pods: 30")
    page.get_by_label("Allowed images").fill("a/*, ")
    expect(page.get_by_label("quota key pods")).to_have_attribute("placeholder", "30")
    page.keyboard.type("b/*")
    for label, text in (typed | {"Allowed images": "a/*, b/*"}).items():
        expect(page.get_by_label(label)).to_have_value(text)


def test_the_exception_of_a_removed_project_is_shown_and_can_go_with_it(page, policy):
    go(page, "edit/projects/optics")
    press(page, "Remove project")
    expect(page.get_by_text("this exception still lifts the deviceGuard rule")).to_be_visible()
    expect(page.get_by_role("region", name="Impact")).to_contain_text('"optics" is no longer a project')
    press(page, "Remove 1 exception too")
    expect(page.get_by_role("region", name="Changes")).to_contain_text("Its profiler needs the card. → removed")
    policy.write_text(
        policy.read_text() + "  - {namespace: plasma, rule: priority, until: 2099-01-01, reason: x} # y\n"
    )
    save(page)
    assert "optics" not in policy.read_text()
    assert policy.read_text().endswith("reason: x} # y\n")


def test_an_exception_that_is_an_error_without_its_project_can_go_too(page, policy):
    rewrite(policy, "is in\n", "is in\n    workloads: {training: {rules: {gpus: {max: 2}}}}\n")
    rewrite(policy, "rule: deviceGuard", "rule: gpus")
    go(page, "edit/projects/optics")
    press(page, "Remove project")
    expect(page.get_by_role("alert")).to_contain_text("no exception lifts a locked rule")
    press(page, "Remove 1 exception too")
    save(page)
    assert "optics" not in policy.read_text()


def test_the_api_names_the_exception_of_a_project_that_it_removed(console, policy):
    (leftover,) = console.api.delete("policy/projects/optics", headers=console.current()).json()["problems"]
    assert (leftover["path"], leftover["severity"]) == (["exceptions", 0], "warning")


def test_a_lock_under_all_and_an_error_in_another_type_are_shown(page):
    go(page, "edit/projects/optics")
    press(page, "training")
    expect(page.get_by_text("holds too: max 8 locked in cluster")).to_be_visible()
    page.get_by_label("gpus max").fill("16")
    expect(page.get_by_label("gpus max")).to_have_accessible_description(re.compile(r"cluster\.workloads\.all"))
    page.get_by_label("cpu max", exact=True).fill("many")
    wait_until_idle(page)
    press(page, "inference")
    expect(page.get_by_role("button", name="training")).to_have_text("trainingerror", use_inner_text=True)
    expect(page.get_by_role("region", name="Workloads")).to_contain_text('training.rules.cpu.max: "many" is not')


def test_a_draft_of_a_large_policy_stores_only_the_scopes_that_it_touches(page, policy):
    projects = "".join(f"  project-{n}: {{tier: lab, gpus: {{1g.12gb: 2}}}} # {n}\n" for n in range(2000))
    rewrite(policy, "projects:\n", f"projects:\n{projects}")
    go(page, "edit/projects/project-1999")
    move(page, "project-0")
    expect(page.get_by_text("project-0 now has 3")).to_be_visible()
    assert len(page.evaluate("JSON.stringify(localStorage)")) < 2000
    theirs = rewrite(policy, "2}} # 1000\n", "5}} # 1000\n")
    save(page)
    assert policy.read_text() == theirs.replace("2}} # 0\n", "3}} # 0\n").replace("2}} # 1999\n", "1}} # 1999\n")


def test_with_the_browsers_storage_full_the_draft_stays_in_its_tab(page, policy):
    page.evaluate("""() => {
      for (let size = 2 ** 22; size >= 1; size /= 2) try { localStorage[size] = "x".repeat(size); } catch {}
    }""")
    go(page, "edit/projects/optics")
    page.get_by_label(GRANT).fill("2")
    expect(page.get_by_text("1 unsaved change, in this tab only")).to_be_visible()
    save(page)
    assert slices(policy)["optics"] == 2


def test_a_program_merges_its_copy_and_saves_the_edits(console, policy):
    base = console.api.get("policy").json()["policy"]
    mine = json.loads(json.dumps(base).replace("#gpu-help", "#gpus").replace('"20"', "25"))
    theirs = rewrite(policy, "pods: 20", "pods: 30")
    merged = console.api.post("merge", json={"base": base, "mine": mine}).json()
    (conflict,) = merged["conflicts"]
    assert conflict["values"] == [{"path": ["tiers", "lab", "quota", "pods"], "base": "20", "mine": 25, "theirs": "30"}]
    console.api.patch("policy", json={"edits": merged["edits"]}, headers={"If-Match": merged["etag"]})
    assert policy.read_text() == theirs.replace("#gpu-help", "#gpus")


@pytest.mark.parametrize(
    "mine",
    [
        {"projects": 1, "exceptions": {"a": 1}, "version": {"a": []}},
        {"exceptions": [1, None, {"matchLabels": 3}], "projects": {"optics": {"gpus": {"": "", "gpu": [1.5]}}}},
        {"cluster": {"quota": {"pods": "1e999999999"}, "contact": "\ud800", "\ud800": 1}},
    ],
)
def test_a_draft_of_any_shape_is_answered(console, mine):
    body = json.dumps({"base": {"cluster": {"contact": "x"}}, "mine": mine, "moves": [{"paths": [[], ["projects"]]}]})
    answer = console.api.post("merge", content=body, headers={"Content-Type": "application/json"})
    assert answer.status_code in (200, 422)
