"""The pages in Chromium, against the sandbox."""

import difflib
import json

import pytest
from playwright.sync_api import expect

from migwarden.sandbox.client import write_kubeconfig
from tests.builders import MEDIUM, SMALL, pod, priority_class, quota
from tests.console.harness import copied, running_console
from tests.console.steps import go, region
from tests.sharing import As, gpu_pod, open_to_everyone
from tests.workloads import plain, workload

MARKUP = "<i id=planted>user_c</i>"


@pytest.fixture(scope="module")
def console(sandbox, policy_path):
    sandbox.deploy(policy_path)
    for name in ("optics", "plasma"):
        sandbox.create_namespace(name)
    admit(sandbox, pod(namespace="optics", gpus={SMALL: 3}))
    with running_console(policy_path, sandbox.kubeconfig) as started:
        yield started


def admit(sandbox, wanted):
    """A new or changed quota takes a moment to be counted."""
    sandbox.wait_until(lambda: sandbox.api.create(wanted).ok, "the pod to be admitted")


def verdict(page, console, namespace, manifest):
    page.goto(console.page(f"try/{namespace}"))
    page.get_by_role("textbox", name="Manifest").fill(json.dumps(manifest))
    page.get_by_role("button", name="Check").click()
    return page.locator(".verdict")


def test_the_overview_has_what_is_granted_used_and_present(page):
    expect(page.get_by_text("The cluster runs this policy.")).to_be_visible()
    expect(page.get_by_role("region", name="GPUs")).to_contain_text("1g.12gb3 used4 granted18 present")
    expect(page.get_by_role("region", name="Departments")).to_contain_text("1g.12gb3 used4 granted4 budget18 present")
    expect(page.get_by_role("region", name="Audit")).to_contain_text("No drift")


def test_a_denial_appears_on_its_projects_page_and_an_events_markup_stays_text(page, console, sandbox):
    denied = pod(namespace="plasma", gpus={"nvidia.com/mig-2g.24gb": 1})
    assert not sandbox.api.create(denied).ok
    markup = "<b id=planted>bold</b>"
    about = {"kind": "Pod", "namespace": "plasma", "name": markup}
    event = {"apiVersion": "v1", "kind": "Event", "metadata": {"name": "by-hand", "namespace": "plasma"}}
    event |= {"type": "Warning", "reason": "PodDenied"}
    sandbox.api.create(event | {"involvedObject": about, "message": f"a-b: {markup}"}).check()
    sandbox.wait_until(lambda: len(console.api.get("namespaces/plasma").json()["denials"]) == 2, "both Events")

    page.get_by_role("link", name="plasma").click()
    denials = page.get_by_role("region", name="Recent denials")
    expect(denials.get_by_role("listitem").filter(has_text=denied["metadata"]["name"])).to_contain_text(
        "mig-not-granted"
    )
    expect(denials).to_contain_text(f"a-b{markup}")
    assert page.locator("#planted").count() == 0


def test_a_namespace_that_is_no_project_is_judged_by_its_live_label(page, console, sandbox):
    sandbox.create_namespace("seminar", {"tier": "lab"})
    expect(verdict(page, console, "seminar", pod())).to_contain_text("priorityClassName=tier-lab")
    page.get_by_role("link", name="seminar").click()
    expect(page.get_by_role("row", name="priorityClass")).to_contain_text("tier-lab")


def test_a_manifest_gets_the_clusters_own_answer(page, console, sandbox):
    sandbox.api.create(priority_class("low", 1)).check()
    named = pod(namespace="plasma", priorityClassName="low")
    sandbox.wait_until(lambda: sandbox.api.create(named, dry_run=True).ok, "the class")
    for namespace, manifest, label, words in (
        ("plasma", named, "Allowed", ""),
        ("optics", pod(gpus={SMALL: 1}), "Denied", "of which its pods hold 3"),
        ("optic", pod(), "Denied", 'namespaces "optic" not found'),
    ):
        card = verdict(page, console, namespace, manifest)
        expect(page.get_by_text("The cluster runs this policy.")).to_be_visible()
        expect(card.locator("header .badge")).to_have_text(label)
        expect(card).to_contain_text(words)


def test_under_a_draft_the_verdict_says_what_the_cluster_could_not_try(page, console):
    page.goto(console.page("edit/projects/optics"))
    page.get_by_label("Project to move to").fill("plasma")
    page.get_by_role("button", name="Move", exact=True).click()
    expect(page.get_by_role("link", name="Review and save")).to_be_visible()
    card = verdict(page, console, "plasma", pod(gpus={SMALL: 2}))
    expect(card).to_contain_text("the cluster cannot try a policy that is not deployed")
    expect(card.locator("header .badge")).to_have_text("Not certain")
    page.get_by_label("With my unsaved changes").uncheck()
    expect(page.get_by_text("Since the check, the policy changed.")).to_be_visible()
    page.get_by_role("button", name="Check").click()
    expect(card.locator("header .badge")).to_have_text("Denied")


def test_a_hand_made_mig_quota_shows(page, sandbox):
    older = quota({f"requests.{SMALL}": 2}, name="older", namespace="optics")
    sandbox.api.create(older).check()
    sandbox.wait_until(lambda: sandbox.api.get(older).body["status"], "the quota's status")
    page.reload()
    expect(page.get_by_role("row", name="optics")).to_contain_text("1g.12gb3/3 (quota 2)")
    expect(page.get_by_role("region", name="Audit")).to_contain_text("Quotas below the policy's1 warning")
    page.get_by_role("link", name="optics").first.click()
    expect(page.get_by_role("region", name="GPUs")).to_contain_text("The ResourceQuota “older” allows 2.")
    expect(page.get_by_role("row", name=SMALL)).to_contain_text("ResourceQuota older32")
    sandbox.api.delete(older).check()


def test_every_live_page_works_for_a_user_who_may_read_one_namespace(browser, console, sandbox, policy_path, tmp_path):
    sandbox.kubectl("-n", "optics", "create", "serviceaccount", "viewer")
    sandbox.kubectl(
        "-n", "optics", "create", "rolebinding", "viewer", "--clusterrole=view", "--serviceaccount=optics:viewer"
    )
    kubeconfig = tmp_path / "kubeconfig"
    write_kubeconfig(kubeconfig, sandbox.api.server, sandbox.api.authority, sandbox.api.token("viewer", "optics"))
    sandbox.api.create(workload("Deployment", "stuck", "optics", pod(priorityClassName="gone")["spec"])).check()
    with running_console(policy_path, kubeconfig) as tenant, browser.new_page() as page:
        faults = []
        page.on("pageerror", lambda error: faults.append(error.stack))
        sandbox.wait_until(lambda: tenant.api.get("overview").json()["denials"], "the role to count, and the Event")
        page.goto(tenant.address)
        expect(page.get_by_role("row", name="optics")).to_contain_text("1 denied")
        expect(page.get_by_role("row", name="optics")).to_contain_text("1g.12gb3/3")
        expect(page.get_by_role("row", name="plasma")).to_contain_text("1g.12gb?/1")
        expect(page.get_by_role("region", name="Audit")).to_contain_text("Only these were checked: optics.")

        page.get_by_role("link", name="optics").click()
        expect(page.get_by_role("region", name="GPUs")).to_contain_text("3 used")
        expect(page.get_by_role("region", name="Recent denials")).to_contain_text("Deployment stuck")
        page.goto(tenant.page("namespace/plasma"))
        expect(page.get_by_role("region", name="Recent denials")).to_contain_text("You may not read its Events")

        card = verdict(page, tenant, "optics", pod(gpus={SMALL: 1}))
        expect(card).to_contain_text("you may not dry-run it")
        expect(card).to_contain_text("has no room for its pod")

        page.goto(tenant.page("edit/projects/optics"))
        page.get_by_label("Project to move to").fill("plasma")
        page.get_by_role("button", name="Move", exact=True).click()
        page.get_by_role("link", name="Review and save").click()
        expect(page.get_by_role("region", name="Impact")).to_contain_text(f"It uses 3 of requests.{SMALL}, above its 2")
        expect(page.get_by_role("region", name="Impact")).to_contain_text("Only these were checked: optics.")
    assert faults == []


def test_rbac_decides_what_a_user_sees(console, sandbox, policy_path, tmp_path):
    sandbox.kubectl("-n", "optics", "create", "role", "reader", "--verb=list", "--resource=pods")
    sandbox.kubectl(
        "-n", "optics", "create", "rolebinding", "reader", "--role=reader", "--serviceaccount=optics:default"
    )
    token = sandbox.kubectl("-n", "optics", "create", "token", "default").stdout.strip()
    kubeconfig = tmp_path / "kubeconfig"
    write_kubeconfig(kubeconfig, sandbox.api.server, sandbox.api.authority, "expired")
    with running_console(policy_path, kubeconfig) as tenant:
        assert "401" in tenant.api.get("overview").json()["cluster"]["error"]
        write_kubeconfig(kubeconfig, sandbox.api.server, sandbox.api.authority, token)
        overview = tenant.api.get("overview").json()
        own, other = (tenant.api.get(f"namespaces/{name}").json() for name in ("optics", "plasma"))
    assert overview["cluster"]["runs_this_policy"] is None
    assert [(row["used"], row["present"]) for row in overview["usage"]["profiles"]] == [(None, None)]
    assert [group["code"] for group in overview["audit"]] == ["unseen"]
    assert (own["usage"][0]["used"], other["usage"][0]["used"], other["denials"]) == (3, None, None)


# The rest come last, since they deploy other policies.
def test_a_slice_is_moved_saved_and_deployed(page, console, sandbox, policy):
    before, wanted = policy.read_text(), pod(namespace="plasma", gpus={SMALL: 2})
    expect(verdict(page, console, "plasma", wanted)).to_contain_text("Denied")
    assert not sandbox.api.create(wanted, dry_run=True).ok

    page.goto(console.page("edit/projects/optics"))
    page.get_by_label("Project to move to").fill("plasma")
    page.get_by_role("button", name="Move", exact=True).click()
    page.get_by_role("link", name="Review and save").click()
    expect(page.get_by_role("region", name="Impact")).to_contain_text(f"It uses 3 of requests.{SMALL}, above its 2")
    expect(page.locator(".diff .added")).to_have_count(2)
    assert policy.read_text() == before

    page.get_by_role("button", name="Save").click()
    page.get_by_role("link", name="Go to the overview").click()
    expect(page.get_by_text("The cluster runs another policy.")).to_be_visible()
    lines = difflib.ndiff(before.splitlines(), policy.read_text().splitlines())
    assert [line for line in lines if line[0] in "+-"] == [
        "-     gpus: {1g.12gb: 3}    # until the thesis is in",
        "+     gpus: {1g.12gb: 2}    # until the thesis is in",
        "-       1g.12gb: 1",
        "+       1g.12gb: 2",
    ]

    sandbox.deploy(policy)
    sandbox.wait_until(lambda: sandbox.api.create(wanted, dry_run=True).ok, "the new quota to be counted")
    expect(verdict(page, console, "plasma", wanted)).to_contain_text("Allowed")
    expect(page.get_by_text("The cluster runs this policy.")).to_be_visible()
    admit(sandbox, wanted)
    page.get_by_role("link", name="Overview").click()
    expect(page.get_by_role("region", name="Audit")).to_contain_text("Over a quota or cap")


@pytest.fixture(scope="module")
def shared(sandbox, console, policy_path):
    """The same cluster and console under sharing.yaml, where two people have GPU pods."""
    copied("sharing.yaml", policy_path.parent).replace(policy_path)
    for name in ("optics", "plasma"):
        sandbox.api.delete(sandbox.api.path("Pod", namespace=name), now=True).check()
    sandbox.deploy(policy_path)
    open_to_everyone(sandbox)
    pods = (
        ("user_a", gpu_pod("vision", MEDIUM, 2)),
        (MARKUP, gpu_pod("vision", SMALL, 3, borrows=True)),
        ("user_a", gpu_pod("speech", SMALL, 2)),
    )
    for name in ("vision", "speech"):
        sandbox.create_namespace(name)
    for user, wanted in pods:
        sandbox.wait_until(lambda user=user, wanted=wanted: As(sandbox, user).create(wanted).ok, "admission")
    sandbox.wait_until(lambda: all(sandbox.api.get(own).check()["spec"].get("nodeName") for _, own in pods), "nodes")
    return sandbox


def test_the_pages_have_what_is_used_borrowed_and_held_by_each_person(shared, page, policy):
    gpus, departments = region(page, "GPUs"), region(page, "Departments")
    expect(gpus).to_contain_text("1g.12gb2 used2 + any granted18 present3 borrowed")
    expect(departments).to_contain_text("slices6 used6 limit23 granted60 budget99 present")
    expect(page.locator(".figures .warn")).to_have_count(0)
    expect(region(page, "Projects and namespaces")).to_contain_text("1g.12gb0/any (borrow 3/7)2g.24gb2/any")
    expect(region(page, "People").locator("tbody tr")).to_have_text(
        ["user_avisionslices4/4", f"{MARKUP}visionslices3/4"]
    )

    go(page, "namespace/vision")
    expect(gpus).to_contain_text("3 of 7 borrowed")
    expect(gpus).to_contain_text("slices4 used10 granted")
    expect(region(page, "People").locator("tbody tr")).to_have_text(["user_aslices4/4", f"{MARKUP}slices3/4"])

    policy.write_text(policy.read_text().replace("gpuLimit: {slices: 6}", "gpuLimit: {slices: 5}"))
    go(page, "")
    expect(departments.locator(".figures .warn")).to_have_text("6 used")
    finding = region(page, "Audit").get_by_role("listitem").filter(has_text="Department science")
    expect(finding).to_contain_text("Its projects hold 6 slices, above the 5")
    finding.get_by_role("link", name="science").click()
    expect(page.get_by_label("slices limit")).to_have_value("5")


def test_a_denial_by_each_cap_and_of_a_workload_is_reported(shared, console):
    for user, wanted in (
        ("user_a", gpu_pod("vision", borrows=True)),
        ("user_b", gpu_pod("vision")),
        ("user_b", gpu_pod("vision", MEDIUM, borrows=True)),
    ):
        assert not As(shared, user).create(wanted).ok
    # Written by hand: the service denies a workload only if another webhook changes its person.
    about = {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "vision", "name": "llm"}
    event = plain("v1", "Event", "by-hand", "vision", type="Warning", reason="WorkloadDenied", involvedObject=about)
    shared.api.create(event | {"message": "person-mismatch: the annotation cannot be changed."}).check()

    def are_reported():
        denials = console.api.get("namespaces/vision").json()["denials"]
        found = {(denial["kind"], violation["code"]) for denial in denials for violation in denial["violations"]}
        of_pods = {("Pod", f"{cap}-over-limit") for cap in ("user", "department", "borrow")}
        return found >= {*of_pods, ("Deployment", "person-mismatch")}

    shared.wait_until(are_reported, "every Event")


def test_a_user_who_may_read_one_namespace_sees_its_people(shared, policy_path, tmp_path):
    shared.kubectl("delete", "clusterrolebinding", "everyone-edits")
    shared.kubectl(
        "-n", "vision", "create", "rolebinding", "v", "--clusterrole=view", "--serviceaccount=vision:default"
    )
    kubeconfig = tmp_path / "kubeconfig"
    write_kubeconfig(kubeconfig, shared.api.server, shared.api.authority, shared.api.token("default", "vision"))
    with running_console(policy_path, kubeconfig) as tenant:
        shared.wait_until(lambda: tenant.api.get("overview").json()["cluster"]["only"] == ["vision"], "the role")
        people = tenant.api.get("overview").json()["usage"]["people"]
    assert [(row["person"], row["used"]) for row in people] == [(MARKUP, 3), ("user_a", 4)]
