"""`check` against the real API server: the same verdict, and the same stored pod."""

import copy
import json
import os
import random
from collections import Counter
from pathlib import Path

import pytest
import yaml

from migwarden import names
from migwarden.check.report import check
from migwarden.validation import load_policy
from tests.builders import SMALL, container, in_namespace, limit_range, pod, priority_class, quota
from tests.cases import CASES, CLASSES, POLICIES, Case, Namespace, codes_in, install, wait_for_quota
from tests.check import kubectl_answers, random_manifests, test_refusals
from tests.check.test_check import BUSY_POD
from tests.cli.invoke import invoke
from tests.console.harness import running_console

pytestmark = pytest.mark.slow

SHARED = Path(__file__).parents[3] / "shared/manifests"
# MIGWARDEN_MANIFESTS=3000 makes a long run of it.
SAMPLES = int(os.environ.get("MIGWARDEN_MANIFESTS", "80"))
KUBERNETES_SAYS = {
    "kubernetes-quota": ("exceeded quota", "failed quota"),
    "kubernetes-invalid": ("is invalid", "not found"),
    "kubernetes-limit-range": ("usage per", "ratio per"),
    "kubernetes-priority-class": ("PriorityClass", "priority admission"),
}

SANDBOXES = ("sandbox", "newest")
INSTALLS = {(fixture, policy): (fixture, policy) for fixture in SANDBOXES for policy in POLICIES}
OWN_PAIR = {"resource-governance/custom-limitrange": "true", "resource-governance/custom-quota": "true"}


def beside(name, *objects):
    return Namespace(name, OWN_PAIR, objects)


def whole_pod(**sections):
    made = limit_range(**sections)
    made["spec"]["limits"][0]["type"] = "Pod"
    return made


MAX_ONLY = beside("max-only", limit_range(max={"memory": "1Gi"}, min={"cpu": "100m"}))
RATIO = beside("ratio", limit_range(maxLimitRequestRatio={"memory": "2"}))
POD_BOUNDS = beside("pod-bounds", whole_pod(max={"memory": "1Gi"}, min={"memory": "64Mi"}))
SCOPED = beside("scoped", quota({"pods": 0}, scopes=["Terminating"]))
COUNTED = beside("counted", quota({"memory": "1Gi", "limits.ephemeral-storage": "1Gi", "hugepages-2Mi": "4Mi"}))
OLLAMA = Namespace("ollama")
MEMORY, HUGE, WHOLE = {"memory": "512Mi"}, {"hugepages-2Mi": "4Mi"}, {"limits": {"cpu": "8"}}
KEEP = {"annotations": {"migwarden.io/keep-cpu-limits": "true"}}
# Where Kubernetes decides alone. The API server is the only oracle, so these name no result but the verdict.
OWN_CASES = [
    Case(name, "tiers", namespace, document, ("any",) if denied else ())
    for name, namespace, document, denied in [
        ("a max alone is the default", MAX_ONLY, pod(), False),
        ("above a max", MAX_ONLY, pod(limits={"memory": "2Gi"}), True),
        ("below a min", MAX_ONLY, pod(requests={"cpu": "0.05"}), True),
        ("within a ratio", RATIO, pod(requests=MEMORY, limits={"memory": "1Gi"}), False),
        ("above a ratio", RATIO, pod(requests=MEMORY, limits={"memory": "2Gi"}), True),
        ("within a pod's max", POD_BOUNDS, pod(container(limits=MEMORY), container("b", limits=MEMORY)), False),
        ("above a pod's max", POD_BOUNDS, pod(*(container(each, limits=MEMORY) for each in "abc")), True),
        (
            "a request above a pod's max",
            POD_BOUNDS,
            pod(container(limits=MEMORY), container("b", requests={"memory": "1Gi"})),
            True,
        ),
        (
            "limits below a pod's min",
            POD_BOUNDS,
            pod(container(limits={"memory": "1Mi"}), container("b", requests=MEMORY)),
            True,
        ),
        ("outside a quota's scope", SCOPED, pod(), False),
        ("inside a quota's scope", SCOPED, pod(activeDeadlineSeconds=5), True),
        ("without what a quota counts", COUNTED, pod(), True),
        ("within a quota", COUNTED, pod(limits=MEMORY | {"hugepages-2Mi": "4Mi"}), False),
        ("more huge pages than a quota", COUNTED, pod(limits=MEMORY | {"hugepages-2Mi": "6Mi"}), True),
        ("more storage than a quota", COUNTED, pod(limits=MEMORY | {"ephemeral-storage": "2Gi"}), True),
        (
            "amounts that come back respelled",
            OLLAMA,
            pod(requests={"cpu": "0.5", "memory": "1.5Gi"}, limits={"memory": "2048Mi", "ephemeral-storage": "1e9"}),
            False,
        ),
        (
            "a pod's limit, and a container's request",
            OLLAMA,
            pod(resources=WHOLE, requests={"cpu": "500m"}, **KEEP),
            False,
        ),
        ("a pod's limit alone", OLLAMA, pod(resources=WHOLE, **KEEP), False),
        ("a pod's request above its containers' limits", OLLAMA, pod(resources={"requests": {"memory": "2Gi"}}), False),
        ("a pod's huge pages", OLLAMA, pod(resources={"requests": MEMORY}, limits=MEMORY | HUGE), False),
        ("a GPU without a limit", OLLAMA, pod(requests={SMALL: "1"}), True),
        ("half a GPU", OLLAMA, pod(gpus={SMALL: 0.5}), True),
        ("a device without a domain", OLLAMA, pod(limits={"gpu": "1"}), True),
        ("a class that nobody made", OLLAMA, pod(priorityClassName="absent"), True),
        ("two containers of one name", OLLAMA, pod(container(), container()), True),
        ("a mount without a volume", OLLAMA, pod(container(volumeMounts=[{"name": "a", "mountPath": "/a"}])), True),
        ("a label with a space", OLLAMA, pod(labels={"a": "b c"}), True),
        ("every field that has a default", OLLAMA, yaml.safe_load(BUSY_POD.read_text()), False),
    ]
]


@pytest.fixture(scope="module")
def installed(request):
    fixture, policy = request.param
    sandbox = request.getfixturevalue(fixture)
    install(sandbox, policy)
    resolver = load_policy(POLICIES[policy]).resolver
    for each in {case.namespace.name: case.namespace for case in OWN_CASES if case.policy == policy}.values():
        prepare(sandbox, resolver, each)
    return sandbox, resolver


def predicted(sandbox, sources, resolver, namespace):
    return check(sources, resolver, namespace, kubernetes=int(sandbox.kubernetes.removeprefix("1."))).verdicts


def prepare(sandbox, resolver, namespace):
    if namespace.name not in resolver.policy.projects:
        sandbox.create_namespace(namespace.name, namespace.labels)
    for each in namespace.objects:
        sandbox.api.apply(in_namespace(each, namespace.name)).check()
    wait_for_quota(sandbox, resolver, namespace.name, namespace.labels)


def surroundings(sandbox, namespace, classes=CLASSES):
    own = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace.name, "labels": namespace.labels}}
    nodes = {"apiVersion": "v1", "kind": "NodeList", "items": sandbox.api.list("Node")}
    # With this among them, the classes count as all that the cluster has.
    system = sandbox.api.read("PriorityClass", "system-node-critical")
    return "cluster.json", "\n".join(map(json.dumps, [own, nodes, system, *classes, *namespace.objects])).encode()


def without_what_the_server_makes(stored):
    """Exactly the fields that docs/check.md names."""
    stored = copy.deepcopy(stored)
    metadata, spec = stored["metadata"], stored["spec"]
    del stored["status"]
    for key in ("uid", "creationTimestamp", "generation", "managedFields", "resourceVersion"):
        metadata.pop(key, None)
    metadata.get("annotations", {}).pop(names.POLICY_ANNOTATION, None)
    for owner, key in (
        (spec, "volumes"),
        *((each, "volumeMounts") for each in spec["containers"] + spec.get("initContainers", [])),
    ):
        owner[key] = [each for each in owner.get(key, ()) if not each["name"].startswith("kube-api-access-")]
        if not owner[key]:
            del owner[key]
    return stored


def assert_agrees(verdict, response):
    assert verdict.allowed == response.ok, (verdict.violations, response.text)
    if response.ok:
        return
    codes = [each.code for each in verdict.violations]
    if ours := codes_in(response.message):
        assert ours == sorted(code for code in codes if code not in KUBERNETES_SAYS)
        assert all(str(each) in response.message for each in verdict.violations if each.code in ours)
    else:
        # Kubernetes stops at its first refusal.
        assert any(words in response.message for code in codes for words in KUBERNETES_SAYS.get(code, ())), (
            response.text
        )


@pytest.mark.parametrize(
    ("installed", "case"),
    [(INSTALLS[fixture, case.policy], case) for fixture in SANDBOXES for case in OWN_CASES + CASES],
    ids=str,
    indirect=["installed"],
    scope="module",
)
def test_check_gives_the_api_servers_verdict_and_stored_pod(installed, case):
    sandbox, resolver = installed
    sources = [surroundings(sandbox, case.namespace), ("pod.json", json.dumps(case.pod).encode())]
    (verdict,) = predicted(sandbox, sources, resolver, case.namespace.name)
    response = sandbox.api.create(in_namespace(case.pod, case.namespace.name), dry_run=True)
    assert verdict.allowed == (not case.denied)
    assert_agrees(verdict, response)
    if response.ok:
        assert verdict.pod == without_what_the_server_makes(response.body)
        assert verdict.warnings == response.warnings


def templates_in(node, metadata=None):
    """Written apart from the product's own search."""
    if isinstance(node, dict) and "containers" in node:
        yield metadata or {}, node
    elif isinstance(node, dict | list):
        for key, value in node.items() if isinstance(node, dict) else enumerate(node):
            yield from templates_in(value, node.get("metadata") if key == "spec" else None)


def as_its_controller_would(owner, metadata, spec):
    claims = [each["metadata"]["name"] for each in owner["spec"].get("volumeClaimTemplates", ())]
    name = owner["metadata"].get("name")
    volumes = [{"name": each, "persistentVolumeClaim": {"claimName": f"{each}-{name}-0"}} for each in claims]
    own = {key: metadata[key] for key in ("labels", "annotations") if key in metadata}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "made", **own},
        "spec": spec | ({"volumes": volumes} if volumes else {}),
    }


MANIFESTS = [BUSY_POD, *sorted(SHARED.glob("*.yaml"))]
ANY_SLICE = quota({f"requests.nvidia.com/mig-{each}": 8 for each in ("1g.5gb", "3g.20gb")})
PLACES = [OLLAMA, Namespace("untiered"), beside("roomy", ANY_SLICE)]
ON_EACH_SANDBOX = pytest.mark.parametrize(
    "installed", [INSTALLS[each, "tiers"] for each in SANDBOXES], ids=str, indirect=True, scope="module"
)


@ON_EACH_SANDBOX
@pytest.mark.parametrize("place", PLACES, ids=lambda each: each.name)
def test_check_agrees_on_every_template_of_real_manifests(installed, place):
    sandbox, resolver = installed
    prepare(sandbox, resolver, place)
    classes = [*CLASSES, priority_class("high-priority-preempting", 100)]
    sandbox.api.apply(classes[-1]).check()
    admitted = 0
    for file in MANIFESTS:
        objects = [in_namespace(each, place.name) for each in yaml.safe_load_all(file.read_text()) if each]
        pods = [as_its_controller_would(each, *found) for each in objects for found in templates_in(each)]
        sources = [
            surroundings(sandbox, place, classes),
            (file.name, yaml.safe_dump_all(objects, sort_keys=False).encode()),
        ]
        verdicts = [each for each in predicted(sandbox, sources, resolver, place.name) if each.pod]
        for template in (each for each in objects if each["kind"] == "ResourceClaimTemplate"):
            sandbox.api.apply(template).check()
        for verdict, made in zip(verdicts, pods, strict=True):
            if account := made["spec"].get("serviceAccountName"):
                sandbox.api.apply(
                    {
                        "apiVersion": "v1",
                        "kind": "ServiceAccount",
                        "metadata": {"name": account, "namespace": place.name},
                    }
                ).check()
            response = sandbox.api.create(in_namespace(made, place.name), dry_run=True)
            assert_agrees(verdict, response)
            if response.ok:
                admitted += 1
                stored = without_what_the_server_makes(response.body)
                assert verdict.pod["spec"] == stored["spec"], file.name
                assert verdict.pod["metadata"].get("annotations") == stored["metadata"].get("annotations"), file.name
    assert admitted


def overall(outcomes):
    """Of a file. One that cannot be read is refused."""
    assert outcomes
    return "denied" if {"denied", "unreadable"} & {*outcomes} else "unknown" if "unknown" in outcomes else "allowed"


def by_the_command(folder, files, *options):
    """Each file by itself, or the pods of one would fill the quota for the next."""

    def outcome(file):
        arguments = ("check", file, "--policy", POLICIES["tiers"], "-n", OLLAMA.name, "-o", "json", *options)
        done = invoke(*arguments, folder=folder)
        assert done.stdout, done.stderr
        found = overall([row["outcome"] for row in json.loads(done.stdout)])
        assert bool(done.returncode) == (found == "denied")
        return found

    return {file: outcome(file) for file in files}


def by_the_console(kubeconfig, samples):
    def own_outcome(verdict):
        if kubeconfig.exists():
            return verdict["outcome"]
        # It always says that it has no cluster. That must not excuse a wrong verdict.
        *doubts, no_cluster = verdict["unknown"]
        assert no_cluster.startswith("without the cluster")
        return verdict["outcome"] if doubts or verdict["violations"] else "allowed"

    def outcome(console, text):
        answer = console.api.post("check", json={"manifests": text, "namespace": OLLAMA.name})
        if answer.status_code == 422 or answer.raise_for_status().json()["unreadable"]:
            return "denied"
        return overall([own_outcome(verdict) for verdict in answer.json()["verdicts"]])

    with running_console(POLICIES["tiers"], kubeconfig) as console:
        return {file: outcome(console, sample.text) for file, sample in samples.items()}


@ON_EACH_SANDBOX
def test_every_tool_agrees_with_kubectl_on_random_manifests_or_says_that_it_cannot_know(installed, tmp_path):
    sandbox, _ = installed
    seeds = (f"{sandbox.kubernetes}-{number}" for number in range(SAMPLES))
    samples = {f"{seed}.yaml": random_manifests.sample(random.Random(seed)) for seed in seeds}
    for file, sample in samples.items():
        (tmp_path / file).write_bytes(sample.content)
    refusals = {file: kubectl_answers.refusal(sandbox, tmp_path / file, OLLAMA.name) for file in samples}
    tools = {
        "check": by_the_command(tmp_path, samples, "--kubernetes", sandbox.kubernetes),
        "check --live": by_the_command(tmp_path, samples, "--live", "--kubeconfig", sandbox.kubeconfig),
        "the console": by_the_console(tmp_path / "no-kubeconfig", samples),
        "the console with a cluster": by_the_console(sandbox.kubeconfig, samples),
    }
    counts = {tool: Counter(outcomes.values()) for tool, outcomes in tools.items()}
    print(counts)
    disagreements = [
        f"{tool} says {outcomes[file]} of {file} ({samples[file].history}), and kubectl: {refusal or 'allowed'}"
        for tool, outcomes in tools.items()
        for file, refusal in refusals.items()
        if outcomes[file] not in ("unknown", "denied" if refusal else "allowed")
    ]
    assert not disagreements, "\n".join(disagreements)
    for count in counts.values():
        assert count["unknown"] <= SAMPLES * 0.08
        assert min(count["allowed"], count["denied"]) >= SAMPLES * 0.2


@ON_EACH_SANDBOX
def test_kubectl_refuses_what_the_examples_say_it_does(installed):
    sandbox, _ = installed
    for text, _ in test_refusals.REFUSED:
        assert sandbox.kubectl("create", "--dry-run=server", "-f-", stdin=text, check=False).returncode, text


@ON_EACH_SANDBOX
def test_check_reads_the_values_that_kubectl_reads(installed, tmp_path):
    sandbox, resolver = installed
    texts = [test_refusals.SCALARS, *(test_refusals.BARE + lines for lines in test_refusals.MERGES)]
    latin_1 = f"{test_refusals.BARE}# Zo\xeb\n".encode("latin-1")
    for content in (test_refusals.WIDE_JSON, latin_1, *(text.encode() for text in texts)):
        (file := tmp_path / "pod").write_bytes(content)
        stored = json.loads(sandbox.kubectl("create", "--dry-run=server", "-ojson", "-nollama", f"-f={file}").stdout)
        (verdict,) = predicted(sandbox, [("pod", content)], resolver, OLLAMA.name)
        assert verdict.pod == without_what_the_server_makes(stored)
