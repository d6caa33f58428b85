"""The page that draws the cards, with no cluster."""

import pytest
from playwright.sync_api import expect

from tests.builders import policy_text
from tests.console.steps import go, region

POOL = {"selector": {"card": "h100"}, "cards": {"model": "H100-NVL", "nodes": 2, "perNode": 2}}


def with_grant(**gpus):
    return policy_text(nodePools={"h100": POOL}, projects={"lab": {"gpus": gpus}})


@pytest.fixture(scope="module")
def policy_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("console") / "policy.yaml"
    path.write_text(with_grant(**{"3g.47gb": 1, "2g.24gb": 2}))
    return path


def test_todays_and_the_planned_layout_stand_side_by_side(page):
    page.get_by_role("link", name="Cards").click()
    expect(page.get_by_role("status").first).to_contain_text("It fits.It changes 1 node and stops 0 pods.")
    today, planned = region(page, "h100-1").get_by_role("row").nth(1).locator(".layout").all()
    expect(today.locator("span")).to_have_text(["gpu"])
    expect(planned.locator("span")).to_have_text(["2g.24gb", "2g.24gb", "3g.47gb"])
    half, whole = planned.locator("span").last.bounding_box(), today.bounding_box()
    assert (half["y"], half["width"]) == (whole["y"], pytest.approx(whole["width"] / 2, rel=0.05))
    expect(region(page, "h100-2")).to_contain_text("no change")


def test_a_shortage_is_shown_and_a_choice_that_needs_the_cluster_says_so(page, policy):
    policy.write_text(with_grant(gpu=5))
    go(page, "plan")
    expect(page.get_by_role("alert")).to_contain_text(
        "Short: 1 x gpu.These further cards would do: 1 x H100-NVL in h100"
    )
    expect(region(page, "What is short")).to_contain_text("lab11 x gputoo few cards")
    page.get_by_label("For the pods that run and wait now").check()
    expect(page.get_by_role("alert")).to_contain_text("kubeconfig")
