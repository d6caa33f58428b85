"""`namespaceLabels`, on a real API server."""

import json

import pytest

from migwarden.problems import PolicyError
from tests.builders import container, pod, policy_text, resolver_of
from tests.cli.invoke import invoke
from tests.probes import apply_policy, service_down

LEVEL = "pod-security.kubernetes.io/enforce"


def policy(**projects):
    cluster = {"namespaceLabels": {LEVEL: "baseline", "cost-center": 1234}}
    return policy_text(cluster=cluster, projects={"new": {}, "watched": {"mode": "observe"}} | projects)


def test_the_controller_keeps_the_labels_of_projects_and_touches_no_other(sandbox, tmp_path):
    def labels(name):
        found = sandbox.api.read("Namespace", name)["metadata"]["labels"]
        return {key: value for key, value in found.items() if key != "kubernetes.io/metadata.name"}

    for name in ("old", "retired", "watched", "other"):
        sandbox.create_namespace(name, {"own": "kept"})
    first = policy(old={"namespaceLabels": {"cost-center": None, "team": "a"}}, retired={})
    apply_policy(sandbox, first)
    given = {LEVEL: "baseline", "cost-center": "1234"}
    assert (labels("new"), labels("old")) == (given, {LEVEL: "baseline", "team": "a", "own": "kept"})
    assert labels("watched") == labels("other") == {"own": "kept"}
    sandbox.create_namespace("new")
    privileged = pod(container(securityContext={"privileged": True}), namespace="new")
    assert "violates PodSecurity" in sandbox.api.create(privileged).message

    loosen = ("label", "namespace", "new", f"{LEVEL}=privileged", "cost-center-", "--overwrite")
    sandbox.kubectl(*loosen)
    sandbox.wait_until(lambda: labels("new") == given, "the repair")
    sandbox.wait_until(
        lambda: any(own["reason"] == "Repaired" for own in sandbox.api.list("Event", "default")), "its Event"
    )
    with service_down(sandbox):
        sandbox.kubectl(*loosen)
        (tmp_path / "policy.yaml").write_text(first)
        findings = json.loads(invoke("audit", "-o", "json", "--kubeconfig", sandbox.kubeconfig, folder=tmp_path).stdout)
    [drift] = [finding for finding in findings if (finding["code"], finding["kind"]) == ("drift", "Namespace")]
    assert (
        drift["message"]
        == f"cost-center is unset; the policy says 1234. {LEVEL} is privileged; the policy says baseline."
    )

    apply_policy(sandbox, policy(old={"namespaceLabels": None}))
    assert (labels("new"), labels("old"), labels("retired")) == (given, {"own": "kept"}, given | {"own": "kept"})
    assert "annotations" not in sandbox.api.read("Namespace", "old")["metadata"]


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        ("{tier: gold}", "this label names a tier"),
        ("{kubernetes.io/metadata.name: x}", "Kubernetes sets this label itself"),
        ("{a b: c}", "Kubernetes would refuse the name"),
        ("{team: }", "this key is blank"),
    ],
)
def test_a_label_that_cannot_be_kept_is_an_error(labels, words):
    with pytest.raises(PolicyError, match=f"policy:3: error: cluster.namespaceLabels.*{words}"):
        resolver_of(f"version: 1\ncluster:\n  namespaceLabels: {labels}")
