"""The pages in Chromium, for a policy that includes files."""

import re

from playwright.sync_api import expect

from tests import teams
from tests.console.included.files import OWN, SPEECH, VISION, changed_since, texts
from tests.console.steps import fill, go, move, press, region, save


def test_a_move_between_teams_names_both_files_and_waits_until_both_can_be_written(page, folder):
    before = texts(folder)
    go(page, "namespace/vision")
    expect(page.locator(".lead")).to_contain_text(VISION)
    go(page, "edit/projects/vision")
    move(page, "sci-speech")
    expect(page.get_by_text("sci-speech now has 4 slices")).to_be_visible()
    go(page, "review")
    expect(page.locator(".lead")).to_contain_text(f"Saving writes {SPEECH}, {VISION}.")
    expect(page.locator(".diff .name")).to_have_text([SPEECH, VISION])
    expect(page.get_by_text("The impact is unknown.")).to_be_visible()
    (folder / VISION).chmod(0o444)
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text(f"{VISION} is read-only")
    assert changed_since(before, folder) == {}

    (folder / VISION).chmod(0o644)
    (folder / SPEECH).write_text(theirs := teams.SPEECH + "# theirs\n")
    press(page, "Save")
    expect(page.locator("h1")).to_have_text("Saved")
    assert changed_since(before, folder) == {
        VISION: teams.VISION.replace("slices: 4", "slices: 3"),
        SPEECH: theirs.replace("slices: 3", "slices: 4"),
    }


def test_what_a_team_file_may_not_hold_is_an_error_until_the_project_moves_out(page, folder):
    go(page, "edit/projects/vision")
    fill(page, {"DNS ndots": "2"})
    expect(page.get_by_label("DNS ndots")).to_have_accessible_description(re.compile("only the policy's own file"))
    fill(page, {"File": OWN})
    save(page)
    assert "any}  # until May\n    nodePools: [a100]\n    department: science\n    ndots: 2\n" in texts(folder)[OWN]
    assert texts(folder)[VISION] == "# The vision group.\nprojects: {}\n"


def test_a_new_project_and_loan_reach_a_team_file_and_a_teams_error_is_at_its_field(page, folder):
    before = texts(folder)
    go(page, "new")
    page.get_by_label("Namespace").fill("sci-vision-2")
    page.get_by_label("Tier").select_option("research")
    page.get_by_label("Department").select_option("science")
    press(page, "Continue to its grants")
    expect(page.locator("h1")).to_have_text("Project sci-vision-2")
    go(page, "edit/loans")
    press(page, "Edit loan 2")
    fill(page, {"From": "arts-film"})
    expect(page.get_by_label("From", exact=True)).to_have_accessible_description(re.compile("not in the department"))
    go(page, "review")
    expect(page.get_by_role("alert")).to_contain_text(f"loans[1].from {SPEECH}, line 6")
    go(page, "edit/loans")
    press(page, "Edit loan 2")
    fill(page, {"From": "vision", "Reason": "A paper"})
    save(page)
    assert changed_since(before, folder) == {
        VISION: teams.VISION + "  sci-vision-2:\n    tier: research\n",
        SPEECH: teams.SPEECH.replace("A deadline", "A paper"),
    }


def test_include_is_edited_and_the_form_follows_a_file_that_appears(page, folder):
    go(page, "edit/departments/science")
    fill(
        page, {"Include": "teams/science/*.yaml, guests.yaml", "Namespaces that they may use": "sci-*, vision, guests"}
    )
    expect(page.get_by_label("Include", exact=True)).to_have_accessible_description(re.compile("matches no file"))
    (folder / "guests.yaml").write_text("projects: {guests: {tier: research}}\n")
    save(page)
    assert 'include: ["teams/science/*.yaml", guests.yaml]\n' in texts(folder)[OWN]
    (folder / "teams/science/maps.yaml").touch()
    go(page, "edit/departments/science")
    files = ["teams/science/maps.yaml", SPEECH, VISION, "guests.yaml"]
    expect(region(page, "Included files").locator(".body code")).to_have_text(files)
