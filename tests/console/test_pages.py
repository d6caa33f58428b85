"""The pages in Chromium, without a cluster."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.console.steps import press, save

HOSTILE = "<img src=x onerror=alert(1)></div><b id=planted>\"'&amp;"
PAGES = {
    "": "Overview",
    "namespace/optics": "optics",
    "try": "Try a manifest",
    "edit/cluster": "Cluster",
    "edit/tiers/lab": "Tier lab",
    "edit/departments/physics": "Department physics",
    "edit/projects/optics": "Project optics",
    "edit/loans": "Loans",
    "edit/exceptions": "Exceptions",
    "edit/prices": "Prices",
    "new": "Add a project",
    "add/nodePools": "Add a node pool",
    "review": "Review and save",
    "api": "API",
}


def visit(page, console, route):
    page.goto(console.page(route))
    expect(page.locator("h1")).to_have_text(PAGES[route])


def test_without_a_cluster_the_overview_shows_the_file_and_is_searchable(page):
    expect(page.get_by_text("Showing the file alone.")).to_be_visible()
    expect(page.get_by_role("region", name="Departments")).to_contain_text("4 granted4 budget")
    assert "token" not in page.url
    page.get_by_role("searchbox").fill("Physics pla")
    expect(page.locator("tbody a")).to_have_text(["plasma"])


def test_a_project_shows_each_value_with_its_scope_lock_and_exception(page, console):
    visit(page, console, "namespace/optics")
    expect(page.get_by_role("row", name="all.rules.gpus.max")).to_have_text("all.rules.gpus.max8 lockedcluster")
    expect(page.get_by_role("row", name="pods").get_by_role("cell")).to_have_text(["20", "tiers.lab"])
    expect(page.get_by_role("region", name="Exceptions")).to_contain_text("until 2099-12-31")


def test_without_the_token_the_page_says_how_to_get_in(browser, console):
    with browser.new_page() as stranger:
        stranger.goto(console.page("edit/projects/optics"))
        expect(stranger.get_by_role("alert")).to_contain_text("lacks the console's token")
        assert "optics" not in stranger.inner_text("body")


def test_an_invalid_edit_is_explained_beside_its_field_and_cannot_be_saved(page, console, policy):
    before = policy.read_bytes()
    visit(page, console, "edit/projects/optics")
    for label, value, reason in (
        ("1g.12gb grant", "4", "over the budget of 4"),
        ("quota key pods", "many", "not a quantity"),
        ("gpus max", "9", "loosens a locked rule"),
    ):
        field = page.get_by_label(label)
        field.fill(value)
        expect(field).to_have_accessible_description(re.compile(reason))
        expect(field).to_have_attribute("aria-invalid", "true")
    press(page, "Review and save")
    expect(page.get_by_role("alert")).to_contain_text("3 errors")
    expect(page.get_by_role("button", name="Save")).to_be_disabled()
    assert policy.read_bytes() == before


def test_a_project_is_added_with_a_grant_a_quota_and_a_rule_and_removed_again(page, console, policy):
    before = policy.read_text()
    visit(page, console, "new")
    for name, reason in (("optics", "already"), ("No Good", "Kubernetes would refuse")):
        page.get_by_label("Namespace").fill(name)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text(reason)
    # A name that every JavaScript object answers to.
    page.get_by_label("Namespace").fill("constructor")
    page.get_by_label("Tier").select_option("lab")
    press(page, "Continue to its grants")
    page.get_by_label("Set grants here").check()
    page.get_by_label("New profile for the grant").fill("gpu")
    page.keyboard.press("Enter")
    page.get_by_label("gpu grant", exact=True).fill("2")
    page.get_by_label("quota key pods").fill("5")
    press(page, "training")
    page.get_by_label("memory max", exact=True).fill("8Gi")
    save(page)
    added = (
        "  constructor:\n    tier: lab\n    gpus: {gpu: 2}\n    quota: {pods: 5}\n"
        "    workloads:\n      training:\n        rules:\n          memory: {max: 8Gi}\n"
    )
    assert policy.read_text() == before.replace("\nexceptions", added + "\nexceptions")

    page.goto(console.page("edit/projects/constructor"))
    press(page, "Remove project")
    press(page, "Save")
    expect(page.locator("h1")).to_have_text("Saved")
    assert policy.read_text() == before


def test_a_draft_outlives_a_reload_and_is_gone_once_its_field_is_cleared(page, console):
    visit(page, console, "edit/projects/optics")
    page.get_by_label("cpu step").fill("2")
    page.reload()
    expect(page.get_by_text("1 unsaved change")).to_be_visible()
    page.get_by_label("cpu step").fill("")
    expect(page.get_by_label("Unsaved changes")).to_be_hidden()


def test_a_slice_is_moved_by_keyboard_alone(page, console, policy):
    def tab_to(target):
        expect(target).to_be_visible()
        for _ in range(150):
            page.keyboard.press("Tab")
            if target.evaluate("(element) => element === document.activeElement"):
                assert target.evaluate("(element) => getComputedStyle(element).outlineStyle") == "solid"
                return
        pytest.fail(f"Tab does not reach {target}")

    page.keyboard.type("/optics\n")
    expect(page.get_by_text("Denials need a cluster.")).to_be_visible()
    tab_to(page.locator("main").get_by_role("link", name="Edit"))
    page.keyboard.press("Enter")
    tab_to(page.get_by_label("Project to move to"))
    page.keyboard.type("plasma\n")
    expect(page.get_by_text("plasma now has 2")).to_be_visible()
    for target in (page.get_by_role("link", name="Review and save"), page.get_by_role("button", name="Save")):
        tab_to(target)
        page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Saved")
    assert console.api.get("policy/projects/plasma").json()["gpus"] == {"1g.12gb": 2}


def test_markup_in_the_file_a_manifest_or_the_address_stays_text(page, console, policy):
    quoted = json.dumps(HOSTILE)
    text = policy.read_text().replace("Its profiler needs the card.", quoted).replace('"#gpu-help"', quoted)
    policy.write_text(text.replace("priority: 1000", f"priority: 1000\n    description: {quoted}"))

    def shown_as_text(where):
        expect(page.locator(where).first).to_contain_text(HOSTILE)
        assert page.locator("main img, #planted").count() == 0

    page.reload()
    shown_as_text(".ladder")
    visit(page, console, "namespace/optics")
    shown_as_text(".effective")
    visit(page, console, "try")
    manifest = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": HOSTILE}, "spec": {"containers": []}}
    page.get_by_role("textbox", name="Manifest").fill(json.dumps(manifest))
    press(page, "Check")
    shown_as_text(".verdict h2")
    visit(page, console, "edit/projects/optics")
    page.get_by_label("quota key pods").fill(HOSTILE)
    shown_as_text(".problems .error")
    press(page, "Review and save")
    shown_as_text("[aria-label=Changes]")
    page.goto(console.page("edit/projects/" + page.evaluate("encodeURIComponent", HOSTILE)))
    shown_as_text("h1")
    policy.write_text(f"version: 1\nprojects: {{{quoted}: {{}}}}\n")
    page.reload()
    shown_as_text("[role=alert]")


@pytest.mark.parametrize("width", [320, 360])
def test_every_page_fits_a_phone_and_names_its_controls(page, console, width):
    page.set_viewport_size({"width": width, "height": 740})
    for route in PAGES:
        visit(page, console, route)
        assert page.evaluate("document.documentElement.scrollWidth") == width, route
        unnamed = r"- (?:textbox|combobox|spinbutton|checkbox|searchbox|button|link)(?! \")"
        assert not re.findall(unnamed, page.locator("body").aria_snapshot()), route
