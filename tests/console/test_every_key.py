"""The forms reach every key of the policy, and each kind of edit keeps the file's comments."""

import json
import re
import types
from typing import Annotated, Union, get_args, get_origin

import pytest
import yaml
from playwright.sync_api import expect
from pydantic import BaseModel

from migwarden.policy.model import Policy
from tests.console.steps import add_key, fill, go, press, region, save, wait_until_idle

POLICY = """\
# Every section, with comments that no edit may lose.
version: 1

cluster: # for all
  gpus: {} # none without a grant
  perUser: {gpu: 1} # be fair
  borrow: {gpu: 1}
  deviceGuard: true
  namespaceLabels:
    pod-security.kubernetes.io/enforce: baseline # by the security office

tiers:
  # The usual one.
  lab:
    priority: 1000
    quota: {pods: 20} # plenty
    workloads:
      training: {rules: {cpu: {max: 8}}} # small nodes
  # Nobody is left in it.
  old: {priority: 5}

nodePools:
  h100:
    selector: {pool: h100} # set by the installer
    tolerations:
      - {key: old, operator: Exists}
      - {key: gpu, operator: Exists} # every GPU node has it

departments:
  physics:
    gpuBudget: {gpu: 8} # one node

projects:
  optics: {tier: lab, department: physics, gpus: {gpu: 3}} # until the thesis is in
  plasma:
    tier: lab # for now
    department: physics
    gpus: {gpu: 1}

exceptions:
  # Agreed in March.
  - {namespace: optics, rule: deviceGuard, until: 2099-12-31, reason: Its profiler} # see the wiki

loans:
  - {to: optics, gpus: {gpu: 1}, until: 2099-01-01, reason: A course}
  # Agreed by both labs.
  - {to: plasma, from: optics, gpus: {gpu: 1}, until: 2099-03-15, reason: A deadline} # may run late

prices:
  gpu: 2 # in euros
"""
FORMS = [
    "cluster",
    "tiers/lab",
    "departments/physics",
    "projects/plasma",
    "nodePools/h100",
    "loans",
    "exceptions",
    "prices",
]
# A map's adder stands for any key.
KEYS_OF_CONTROLS = """(controls) => controls.map(({ dataset: { key = "" } }) => {
  if (key.startsWith("add ")) return [...key.slice("add ".length).split(",").filter(Boolean), "*"];
  return key.startsWith("[") ? JSON.parse(key) : [];
})"""


@pytest.fixture(scope="module")
def policy_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("console") / "policy.yaml"
    path.write_text(POLICY)
    return path


def keys_of(kind, path=()):
    """The path of each single value, with * for any name or index. A list of words is a single value."""
    while get_origin(kind) in (Annotated, Union, types.UnionType):
        kind = get_args(kind)[0]
    if get_origin(kind) in (dict, list):
        inner = list(keys_of(get_args(kind)[-1], (*path, "*")))
        yield from [path] if get_origin(kind) is list and inner == [(*path, "*")] else inner
    elif isinstance(kind, type) and issubclass(kind, BaseModel):
        for field in kind.model_fields.values():
            yield from keys_of(field.annotation, (*path, field.alias))
    else:
        yield path


def keys_in_form(page, route):
    go(page, f"edit/{route}")
    for opener in page.get_by_role("button", name=re.compile(r"^Edit \w+ 1$")).all():
        opener.click()
    for tab in page.locator(".tabs button").all() or [page.locator("h1")]:
        tab.dispatch_event("click")
        while (closed := page.locator("[data-key^='own ']:not(:checked)")).count():
            closed.first.dispatch_event("click")
        for key in page.locator("main :is(input, select)").evaluate_all(KEYS_OF_CONTROLS):
            yield (*route.split("/"), *key)


def test_every_key_of_the_policy_has_a_field(page):
    fields = {key for route in FORMS for key in keys_in_form(page, route)}

    def is_field_of(field, key):
        return len(field) == len(key) and all(step in (own, "*") for own, step in zip(field, key, strict=True))

    # It has only one value.
    assert [key for key in keys_of(Policy) if not any(is_field_of(field, key) for field in fields)] == [("version",)]


def saved(page, policy):
    """What the file says after saving, once it is known to have all of its comments."""
    save(page)
    text = policy.read_text()
    assert re.findall("#.*", text) == re.findall("#.*", POLICY)
    return json.loads(json.dumps(yaml.safe_load(text), default=str))


def add(page, noun, name):
    press(page, f"Add {noun}")
    expect(page.locator("h1")).to_have_text(f"Add a {noun}")
    fill(page, {"Name": name})
    press(page, "Continue")
    expect(page.locator("h1")).to_have_text(f"{noun.capitalize()} {name}")
    wait_until_idle(page)


def test_tiers_departments_and_node_pools_are_added_changed_and_removed(page, policy):
    go(page, "edit/tiers/old")
    press(page, "Remove tier")
    expect(page.locator("h1")).to_have_text("Review and save")
    go(page, "edit/nodePools/h100")
    press(page, "Remove toleration 1")
    fill(page, {"toleration 1 effect": "NoSchedule"})
    add(page, "tier", "urgent")
    expect(page.get_by_label("Priority", exact=True)).to_have_accessible_description("this key is required")
    page.get_by_label("Give GPU pods their own PriorityClass").check()
    fill(page, {"Priority": "9000", "Preempts": "no", "Name of the GPU class": "hot", "Value of the GPU class": "9500"})
    add(page, "node pool", "a100")
    add_key(page, "node label", "rack", "7")
    press(page, "Add toleration")
    fill(page, {"toleration 1 key": "slow", "toleration 1 value": "yes", "toleration 1 tolerationSeconds": "60"})
    expect(region(page, "Tolerations")).to_contain_text("needs the effect NoExecute")
    fill(page, {"toleration 1 effect": "NoExecute", "Card model": "H100-NVL", "Nodes": "2", "Cards per node": "4"})
    add(page, "department", "arts")
    fill(page, {"Node pools, best first": "a100, h100", "Tiers that they may use": "urgent"})
    now = saved(page, policy)
    assert list(now["tiers"]) == ["lab", "urgent"]
    assert now["tiers"]["urgent"] == {
        "priority": 9000,
        "preempts": False,
        "gpuClass": {"name": "hot", "priority": 9500},
    }
    assert now["departments"]["arts"] == {"nodePools": ["a100", "h100"], "tiers": ["urgent"]}
    assert now["nodePools"]["a100"] == {
        "selector": {"rack": "7"},
        "tolerations": [{"key": "slow", "value": "yes", "effect": "NoExecute", "tolerationSeconds": 60}],
        "cards": {"model": "H100-NVL", "nodes": 2, "perNode": 4},
    }
    assert "tolerations:\n      - {key: gpu, operator: Exists, effect: NoSchedule} # every" in policy.read_text()


def test_loans_exceptions_and_prices_are_added_changed_and_removed(page, policy):
    go(page, "edit/loans")
    press(page, "Remove loan 1")
    press(page, "Edit loan 1")
    fill(page, {"Until": "soon"})
    expect(page.get_by_label("Until")).to_have_accessible_description(re.compile("is not a day"))
    fill(page, {"Until": "2099-04-01"})
    press(page, "Add loan")
    fill(page, {"To": "plasma", "Start": "2099-05-01", "Until": "2099-05-02", "Reason": "<b>A demo</b>"})
    add_key(page, "profile for the loan", "gpu", "2")
    go(page, "edit/exceptions")
    press(page, "Add exception")
    fill(page, {"Namespace": "plasma", "Rule": "cpu", "Until": "2099-06-01", "Reason": "A solver"})
    add_key(page, "pod label", "app", "solver")
    go(page, "edit/prices")
    fill(page, {"price gpu": "2.50"})
    add_key(page, "price", "slices", "0.35")
    go(page, "review")
    expect(region(page, "Changes")).to_contain_text("added → namespace: plasma, rule: cpu")
    now = saved(page, policy)
    assert now["loans"][1:] == [
        {"to": "plasma", "start": "2099-05-01", "until": "2099-05-02", "reason": "<b>A demo</b>", "gpus": {"gpu": 2}}
    ]
    assert now["exceptions"][1:] == [
        {"namespace": "plasma", "rule": "cpu", "until": "2099-06-01", "reason": "A solver"}
        | {"matchLabels": {"app": "solver"}}
    ]
    assert "until: 2099-04-01, reason: A deadline} # may run late\n" in policy.read_text()
    assert policy.read_text().endswith("  gpu: 2.50 # in euros\n  slices: 0.35\n")


def test_the_clusters_keys_are_set(page, policy):
    go(page, "edit/cluster")
    page.get_by_label("Delete failed pods").check()
    page.get_by_label("Count DRA devices by class").check()
    add_key(page, "device class for the count", "nic.example.com", "2")
    add_key(page, "namespace label", "billed", "true")
    fill(page, {"Tier label": "example.com/tier", "Further GPU resources": "amd.com/gpu", "DNS ndots": "2"})
    fill(page, {"Deploy DeviceClasses for DRA": "yes", "Strip CPU limits": "no", "Keep a failed pod for": "1h"})
    fill(page, {"Allowed classes above the tier": "urgent"})
    assert saved(page, policy)["cluster"] == yaml.safe_load(POLICY)["cluster"] | {
        "cleanupFailedPods": {"after": "1h"},
        "deviceClasses": {"nic.example.com": 2},
        "namespaceLabels": {"pod-security.kubernetes.io/enforce": "baseline", "billed": "true"},
        "tierLabel": "example.com/tier",
        "gpuResources": ["amd.com/gpu"],
        "ndots": 2,
        "dra": True,
        "stripCpuLimits": False,
        "allowPriorityClasses": ["urgent"],
    }


def test_what_a_project_inherits_is_unset_and_inherited_again(page, policy):
    blocks = ["perUser", "borrow", "quota", "limitRange", "gpuClass", "cleanupFailedPods", "deviceClasses"]
    label = "namespace label pod-security.kubernetes.io/enforce"
    go(page, "edit/projects/plasma")
    press(page, "training")
    for key in (*blocks, "workloads.training"):
        page.get_by_label(f"Unset {key}", exact=True).check()
    expect(page.get_by_label(label)).to_have_attribute("placeholder", "baseline")
    fill(page, {label: "null", "Device guard": "null", "Mode": "null"})
    assert saved(page, policy)["projects"]["plasma"] == yaml.safe_load(POLICY)["projects"]["plasma"] | {
        **dict.fromkeys((*blocks, "deviceGuard", "mode")),
        "workloads": {"training": None},
        "namespaceLabels": {"pod-security.kubernetes.io/enforce": None},
    }

    go(page, "edit/projects/plasma")
    press(page, "training")
    for key in (*blocks, "workloads.training"):
        page.get_by_label(f"Unset {key}", exact=True).uncheck()
    fill(page, {label: "", "Device guard": "(yes)", "Mode": "(enforce)"})
    save(page)
    assert policy.read_text() == POLICY


def test_the_open_loan_stays_open_when_somebody_removes_the_one_before_it(page, policy):
    go(page, "edit/loans")
    press(page, "Edit loan 2")
    policy.write_text(theirs := re.sub(".*A course.*\n", "", POLICY))
    fill(page, {"Reason": "A paper"})
    expect(page.get_by_text("The file has changed.")).to_be_visible()
    fill(page, {"Until": "2099-04-01"})
    save(page)
    assert policy.read_text() == theirs.replace("2099-03-15, reason: A deadline", "2099-04-01, reason: A paper")
