"""Policies and probes that the tests of every deploy tool share."""

import json
from contextlib import contextmanager
from pathlib import Path

from typer.testing import CliRunner

from migwarden import names
from migwarden.cli.app import app
from migwarden.sandbox.base import PAUSE_IMAGE

ROOT = Path(__file__).parents[2]
IMAGE = "registry.example/migwarden:test"
SMALL, MEDIUM, LARGE = "1g.12gb", "2g.24gb", "3g.47gb"
WEBHOOK_KINDS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
OUR_KINDS = (
    *("Namespace", "ConfigMap", "PriorityClass", "ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Role"),
    *("RoleBinding", "Deployment", "Service", "PodDisruptionBudget", "LimitRange", "ResourceQuota", *WEBHOOK_KINDS),
)
DEPLOYMENT = ("Deployment", names.SERVICE, names.NAMESPACE)
# A project with a workload rule of its own gets a webhook of its own.
WITH_A_RULE = {"gpus": {LARGE: 1}, "workloads": {"all": {"rules": {"images": {"options": ["registry.k8s.io/*"]}}}}}
# Each of these would be run, dropped or retyped by a careless writer of HCL or YAML.
AWKWARD_TEXT = '${file("/etc/hostname")} $${a} $$${b} %{ if true }x%%{ endif } "q" \\n \u00e9\u2028 #: 1e3\nend $'


def policy(projects, *, priority=1000, description=AWKWARD_TEXT, **cluster):
    """The text of a policy with one tier. `projects` has each project's granted profiles, or all of its keys."""
    tier = {
        "priority": priority,
        "description": description,
        "limitRange": {"default": {"memory": "1024Mi"}, "defaultRequest": {"cpu": 0.5, "memory": "16Mi"}},
        "quota": {"pods": 1000, "requests.cpu": "64000m"},
    }
    projects = {
        name: {"tier": "batch"} | (given if isinstance(given, dict) else {"gpus": dict.fromkeys(given, 1)})
        for name, given in projects.items()
    }
    cluster = {"defaultTier": "batch", "exclude": ["local-path-storage"]} | cluster
    return json.dumps({"version": 1, "cluster": cluster, "tiers": {"batch": tier}, "projects": projects})


def render(folder, policy_text, *options):
    """What `migwarden render` prints."""
    (folder / "policy.yaml").write_text(policy_text)
    arguments = ["render", "--policy", str(folder / "policy.yaml"), *options]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def pod(namespace, profile=None, name="probe"):
    limits = {f"nvidia.com/mig-{profile}": 1} if profile else {}
    container = {"name": "main", "image": PAUSE_IMAGE, "resources": {"limits": limits, "requests": {"cpu": "1m"}}}
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [container]}}


def usable(sandbox, namespace):
    """The profiles that a pod may ask for right now. Any refusal but ours fails the test."""
    answers = {profile: sandbox.api.create(pod(namespace, profile), dry_run=True) for profile in (SMALL, MEDIUM, LARGE)}
    for answer in answers.values():
        assert answer.ok or "denied the request" in answer.message, answer.message
    return [profile for profile, answer in answers.items() if answer.ok]


def priority(sandbox, namespace):
    spec = sandbox.api.create(pod(namespace), dry_run=True).check()["spec"]
    return spec.get("priorityClassName"), spec["priority"]


def wait_for_limits(sandbox, namespace, name):
    """Until the namespace's only LimitRange and its only ResourceQuota both have this name."""

    def found():
        kinds = ("LimitRange", "ResourceQuota")
        return [[item["metadata"]["name"] for item in sandbox.api.list(kind, namespace)] for kind in kinds]

    sandbox.wait_until(lambda: found() == [[name], [name]], f"the LimitRange and ResourceQuota {name}")


def quota_names(sandbox, namespace):
    return [quota["metadata"]["name"] for quota in sandbox.api.list("ResourceQuota", namespace)]


def assert_always_limited(states):
    """`states` is the history of one namespace's ResourceQuotas."""
    assert len(states) > 2
    assert all(any(quota["status"].get("hard") for quota in state.values()) for state in states)


def granted_keys(sandbox, namespace):
    quota = sandbox.api.read("ResourceQuota", names.PROJECT_QUOTA, namespace) or {"spec": {"hard": {}}}
    return [key.partition("mig-")[2] for key in quota["spec"]["hard"] if key.startswith("requests.nvidia.com/mig-")]


def ours(sandbox):
    labels = f"{names.OWNER_LABEL}={names.SERVICE}"
    return [item for kind in OUR_KINDS for item in sandbox.api.list(kind, labels=labels)]


def wait_until_all_is_gone(sandbox):
    sandbox.wait_until(lambda: not ours(sandbox), "our objects to go", 120)


def uid(sandbox, kind, name, namespace=""):
    return sandbox.api.read(kind, name, namespace)["metadata"]["uid"]


def settle_in(sandbox, namespace):
    """A tenant's namespace with a claim and a pod in it."""
    sandbox.create_namespace(namespace)
    claim = {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": "data", "namespace": namespace},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    }
    belongings = [sandbox.api.create(manifest).check() for manifest in (claim, pod(namespace, name="tenant"))]
    return [sandbox.api.read("Namespace", namespace), *belongings]


def assert_spared(sandbox, belongings):
    for before in belongings:
        now = sandbox.api.get(before).check()["metadata"]
        assert (now["uid"], now.get("deletionTimestamp")) == (before["metadata"]["uid"], None)


@contextmanager
def history(sandbox, kind, namespace=""):
    """Filled at the end of the block with every state that a collection went through, each a dict by name."""
    path = sandbox.api.path(kind, namespace=namespace)
    start = sandbox.api.get(path).check()
    states = [{item["metadata"]["name"]: item for item in start["items"]}]
    yield states
    for event in sandbox.api.watch(path, resourceVersion=start["metadata"]["resourceVersion"], timeoutSeconds="2"):
        assert event["type"] != "ERROR", event
        name = event["object"]["metadata"]["name"]
        states.append(states[-1] | {name: event["object"]})
        if event["type"] == "DELETED":
            del states[-1][name]


def webhooks(sandbox):
    return [webhook for kind in WEBHOOK_KINDS for webhook in sandbox.api.read(kind, names.SERVICE)["webhooks"]]


def has_ca_bundles(sandbox):
    return all(webhook["clientConfig"].get("caBundle") for webhook in webhooks(sandbox))


def earlier_class(sandbox, name, value):
    """A class from an earlier set-up."""
    body = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}}
    return sandbox.api.create(body | {"value": value, "description": "From before"}).check()


def define_monitoring_kinds(sandbox):
    """As little of the Prometheus Operator's definitions as our two objects use. Other fields are refused."""

    def record(**fields):
        return {"type": "object", "properties": fields}

    def many(item):
        return {"type": "array", "items": item}

    text = {"type": "string"}
    texts = {"type": "object", "additionalProperties": text}
    rule = record(alert=text, expr=text, labels=texts, annotations=texts, **{"for": text})
    tls = record(ca=record(secret=record(name=text, key=text)), serverName=text)
    endpoint = record(port=text, scheme=text, interval=text, bearerTokenFile=text, tlsConfig=tls)
    specs = {
        "ServiceMonitor": record(selector=record(matchLabels=texts), endpoints=many(endpoint)),
        "PrometheusRule": record(groups=many(record(name=text, rules=many(rule)))),
    }
    for kind, spec in specs.items():
        group, plural = "monitoring.coreos.com", f"{kind.lower()}s"
        version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": record(spec=spec)}}
        definition = {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{plural}.{group}"},
            "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}},
        }
        definition["spec"]["versions"] = [version]
        sandbox.api.apply(definition).check()
        sandbox.wait_until(lambda path=f"/apis/{group}/v1/{plural}": sandbox.api.get(path).ok, kind)
