"""Slices, caps, borrowing, loans and time limits on the pages and in the forms, with no cluster."""

import difflib
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.builders import SMALL
from tests.console.harness import copied
from tests.console.steps import go, move, press, region, save, wait_until_idle

SHARING = Path(__file__).with_name("sharing.yaml").read_text()
VISION = "gpus: {slices: 14, 1g.12gb: any, 2g.24gb: any, 3g.47gb: 2} # cut as they like"


@pytest.fixture(scope="module")
def policy_path(tmp_path_factory):
    return copied("sharing.yaml", tmp_path_factory.mktemp("console"))


def changed_lines(policy):
    lines = difflib.ndiff(SHARING.splitlines(), policy.read_text().splitlines())
    return [f"{line[0]} {line[1:].strip()}" for line in lines if line[0] in "+-"]


def move_from(page, giver, profile, to, amount):
    go(page, f"edit/projects/{giver}")
    page.get_by_label("Profile to move").select_option(profile)
    move(page, to, amount)
    return page.locator(".mover .problems p")


def test_the_overview_counts_any_once_under_the_slices(page):
    expect(region(page, "GPUs").locator(".meter")).to_have_text(
        [
            "gpu1 granted",
            "1g.12gb2 + any granted",
            "2g.24gbany granted",
            "3g.47gb2 granted",
            "slices23 grantedall MIG profiles together",
        ]
    )
    expect(region(page, "Departments")).to_contain_text("1g.12gb2 + any granted")
    expect(region(page, "Departments")).to_contain_text("slices6 limit23 granted60 budget")
    chips = page.get_by_role("row", name="vision").locator(".chip")
    expect(chips).to_have_text(["1g.12gbany (borrow 7)", "2g.24gbany", "3g.47gb2", "slices10 (loans -4) (borrow 7)"])
    expect(page.get_by_role("row").filter(has_text="time limit")).to_contain_text(["vision"])
    expect(region(page, "Tiers").get_by_role("listitem").last).to_have_text(
        "gpu-borrowed-100Pods that borrow idle GPUs · never preempts"
    )
    expect(region(page, "Loans").get_by_role("listitem")).to_have_text(
        [
            "slices: 4 from vision to speechrunningUntil 2099-03-15<b id=planted>A deadline</b>",
            "gpu: 1 from the budget to fixedcoming2099-03-01 until 2099-03-15A course",
        ]
    )


def test_a_projects_page_has_its_loans_caps_and_time_limits(page):
    go(page, "namespace/vision")
    for words in ("any grantedup to 5 within the slices", "may borrow 7", "loans take 4", "limited to slices: 6"):
        expect(region(page, "GPUs")).to_contain_text(words)
    expect(region(page, "Loans").get_by_role("listitem")).to_contain_text(["slices: 4 from vision to speech"])
    expect(region(page, "People")).to_contain_text("may hold slices: 4. Who holds what is not known.")
    expect(region(page, "Time limits").locator("tbody tr")).to_contain_text(["48h locked", "interactive8h"])

    go(page, "namespace/speech")
    expect(region(page, "GPUs")).to_contain_text("slices11 grantedall MIG profiles togetherloans add 4")
    expect(region(page, "People").or_(region(page, "Time limits"))).to_have_count(0)

    go(page, "try/vision")
    press(page, "Use an example")
    expect(page.locator(".verdict")).to_contain_text("activeDeadlineSeconds")
    assert f"{SMALL}: 1" in page.get_by_role("textbox", name="Manifest").input_value()


def test_the_forms_write_every_key_and_leave_the_rest_of_the_file(page, policy):
    go(page, "edit/projects/vision")
    expect(page.get_by_label("1g.12gb grant")).to_have_value("any")
    for label, text in (("3g.47gb grant", "any"), ("2g.24gb grant", "3"), ("slices cap", "5")):
        page.get_by_label(label).fill(text)
    page.get_by_label("default runtime").fill("90m")
    page.get_by_label("Longest runtime").fill("1d")
    page.get_by_label("runtime locked").select_option("yes")
    page.get_by_label("Set borrowing here").uncheck()

    go(page, "edit/projects/speech")
    for toggle, noun, key in (("Cap each person", "cap", "1g.12gb"), ("Set borrowing", "borrowing", "slices")):
        page.get_by_label(toggle).check()
        page.get_by_label(f"New profile for the {noun}").fill(key)
        press(page, f"Add profile for the {noun}")
    go(page, "edit/departments/science")
    page.get_by_label("slices limit").fill("9")
    save(page)
    assert sorted(changed_lines(policy)) == sorted(
        [
            "- gpuLimit: {slices: 6} # the rest is for teaching",
            "+ gpuLimit: {slices: 9} # the rest is for teaching",
            f"- {VISION}",
            "+ gpus: {slices: 14, 1g.12gb: any, 2g.24gb: 3, 3g.47gb: any} # cut as they like",
            "- perUser: {slices: 4}",
            "+ perUser: {slices: 5}",
            "- borrow: {1g.12gb: 7}",
            "- interactive: {defaults: {runtime: 8h}}",
            "+ interactive: {defaults: {runtime: 90m}, rules: {runtime: {max: 1d, locked: true}}}",
            "+ perUser: {1g.12gb: 1}",
            "+ borrow: {slices: 1}",
        ]
    )


def test_an_error_stands_beside_its_field(page):
    go(page, "edit/projects/vision")
    for label, wrong, words in (
        ("slices cap", "any", "whole number"),
        ("default runtime", "8", "is not a duration"),
        ("slices grant", "3", '"vision" would lend 4 slices, and it has 3'),
    ):
        field = page.get_by_label(label)
        right = field.input_value()
        field.fill(wrong)
        expect(page.locator(".slot .problems .error")).to_contain_text([words])
        field.fill(right)
        wait_until_idle(page)


def test_a_moved_profile_takes_its_slices_along_and_any_stays(page, policy):
    expect(move_from(page, "vision", "slices", "fixed", 1)).to_contain_text("fixed has no slices")
    expect(move_from(page, "vision", "2g.24gb", "speech", 8)).to_have_text("It has only 14 slices to give.")
    expect(move_from(page, "vision", "slices", "speech", 2)).to_have_text("speech now has 9 slices.")
    expect(move_from(page, "vision", "3g.47gb", "speech", 1)).to_have_text("speech now has 1 × 3g.47gb and 12 slices.")  # noqa: RUF001
    expect(move_from(page, "vision", "2g.24gb", "fixed", 1)).to_contain_text("fixed now has 1")
    expect(move_from(page, "fixed", "1g.12gb", "speech", 2)).to_have_text("speech now has 14 slices.")
    save(page)
    assert sorted(changed_lines(policy)) == sorted(
        [
            f"- {VISION}",
            "+ gpus: {slices: 7, 1g.12gb: any, 2g.24gb: any, 3g.47gb: 1} # cut as they like",
            "- slices: 7 # since March",
            "+ slices: 14 # since March",
            "+ 3g.47gb: 1",
            "- gpus: {1g.12gb: 2, gpu: 1}",
            "+ gpus: {1g.12gb: 0, gpu: 1, 2g.24gb: 1}",
        ]
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [("1g.12gb: any # small", "1g.12gb: 3 # small"), ("{1g.12gb: 2, gpu: 1}", "{1g.12gb: 2, gpu: 1, slices: 2}")],
)
def test_a_move_conflicts_with_a_change_to_which_counts_it_should_alter(page, policy, old, new):
    expect(move_from(page, "fixed", "1g.12gb", "speech", 1)).to_have_text("speech now has 8 slices.")
    policy.write_text(SHARING.replace(old, new))
    go(page, "review")
    expect(region(page, "A move of GPUs")).to_contain_text("projects.speech.gpus.slices")


def test_a_loan_that_somebody_adds_meanwhile_survives_a_save(page, policy):
    go(page, "edit/projects/speech")
    page.get_by_label("slices grant").fill("8")
    theirs = SHARING + "  - {to: vision, gpus: {gpu: 1}, until: 2099-01-01T18:00:00+01:00, reason: A demo} # new\n"
    policy.write_text(theirs)
    save(page)
    assert policy.read_text() == theirs.replace("slices: 7", "slices: 8")


def test_a_project_that_a_loan_names_cannot_be_removed(page, console, policy):
    go(page, "edit/projects/speech")
    press(page, "Remove project")
    expect(page.get_by_role("alert")).to_contain_text("loans[1].to")
    expect(page.get_by_role("alert")).to_contain_text('project "speech"')
    expect(page.get_by_role("button", name="Save")).to_be_disabled()
    refused = console.api.delete("policy/projects/vision", headers=console.current())
    assert (refused.status_code, refused.json()["problems"][0]["path"]) == (422, ["loans", 1, "from"])
    assert policy.read_text() == SHARING
