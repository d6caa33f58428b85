"""Ways to look at a sandbox and its service."""

import itertools
import json
import ssl
import threading
from base64 import b64decode, b64encode
from contextlib import contextmanager
from datetime import UTC, datetime
from http.client import HTTPSConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socket import create_connection

from prometheus_client.parser import text_string_to_metric_families

from migwarden import names
from migwarden.render.service import ServiceOptions
from migwarden.render.stack import render
from migwarden.server.keys import HOST, generate
from migwarden.validation import load_policy
from tests.builders import pod, resolver_of
from tests.cases import POLICIES, wait_for_quota

_numbers = itertools.count()
CONFIGURATIONS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
TIERS = load_policy(POLICIES["tiers"]).resolver


def new_namespace(sandbox, tier=None, labels=None, resolver=TIERS):
    """A namespace that has its LimitRange and quota."""
    name, labels = f"fresh-{next(_numbers)}", {**({"tier": tier} if tier else {}), **(labels or {})}
    sandbox.create_namespace(name, labels)
    wait_for_quota(sandbox, resolver, name, labels)
    return name


def node_of(sandbox, created):
    return sandbox.wait_until(lambda: sandbox.api.get(created).check()["spec"].get("nodeName"), "the pod's node")


def metric(sandbox, name, **labels):
    """Summed over replicas and over the samples that have these labels."""
    families = (
        family for text in sandbox.service_metrics().values() for family in text_string_to_metric_families(text)
    )
    samples = (sample for family in families for sample in family.samples)
    return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())


def log_lines(sandbox):
    return [json.loads(line) for text in sandbox.service_logs().values() for line in text.splitlines()]


def ca_bundle(sandbox):
    entries = sandbox.api.read("ValidatingWebhookConfiguration", names.SERVICE)["webhooks"]
    return b64decode(entries[0]["clientConfig"]["caBundle"]).decode()


def connect(sandbox, source=None):
    """A connection to the service that trusts what the API server trusts."""
    address = sandbox.api.read("Service", names.SERVICE, names.NAMESPACE)["spec"]["clusterIP"]
    context = ssl.create_default_context(cadata=ca_bundle(sandbox))
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    connection = HTTPSConnection(HOST, names.WEBHOOK_PORT, context=context)
    connection.sock = context.wrap_socket(
        create_connection((address, names.WEBHOOK_PORT), 30, source and (source, 0)), server_hostname=HOST
    )
    return connection


def review(document, operation="CREATE", **fields):
    request = {"uid": "1", "kind": {"kind": document["kind"]}, "operation": operation, "object": document}
    return json.dumps({"request": request | {"namespace": document["metadata"]["namespace"]} | fields}).encode()


def registered_path(sandbox, route):
    entries = (entry for kind in CONFIGURATIONS for entry in sandbox.api.read(kind, names.SERVICE)["webhooks"])
    return next(path for entry in entries if (path := entry["clientConfig"]["service"]["path"]).endswith(f"/{route}"))


def post(connection, path, body):
    connection.request("POST", path, body)
    response = connection.getresponse()
    return response.status, response.read()


@contextmanager
def paused(sandbox, *programs):
    processes = [sandbox.processes.find(program) for program in programs]
    for process in processes:
        process.suspend()
    try:
        yield
    finally:
        for process in processes:
            process.resume()


@contextmanager
def service_down(sandbox):
    replicas = len(sandbox.service_pods())
    sandbox.scale_service(0)
    try:
        yield
    finally:
        sandbox.scale_service(replicas)


@contextmanager
def existing(sandbox, document):
    created = sandbox.api.create(document).check()
    try:
        yield created
    finally:
        sandbox.api.delete(document, now=True)


@contextmanager
def later_webhook(sandbox, patch, namespace, name="z-other", meanwhile=lambda: None):
    """Somebody else's mutating webhook, called in the order of its name. Yields a dry run of a pod that it patches.

    It calls `meanwhile` before it answers.
    """
    called = threading.Event()

    class Patcher(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["request"]
            response = {"uid": request["uid"], "allowed": True}
            if patch:
                response |= {"patchType": "JSONPatch", "patch": b64encode(json.dumps(patch).encode()).decode()}
            meanwhile()
            called.set()
            self.send_response(200)
            self.end_headers()
            answer = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
            self.wfile.write(json.dumps(answer).encode())

    def create():
        return sandbox.api.create(pod(namespace=namespace, labels={"patch": mark}), dry_run=True)

    pair, mark = generate(datetime.now(UTC), host="localhost"), f"m{next(_numbers)}"
    with ThreadingHTTPServer(("127.0.0.1", 0), Patcher) as server:
        server.socket = pair.context().wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        ours = sandbox.api.read("MutatingWebhookConfiguration", names.SERVICE)
        client = {"url": f"https://localhost:{server.server_port}/", "caBundle": b64encode(pair.authority).decode()}
        own = {
            "clientConfig": client,
            "reinvocationPolicy": "Never",
            "timeoutSeconds": 30,
            "objectSelector": {"matchLabels": {"patch": mark}},
        }
        with existing(sandbox, ours | {"metadata": {"name": name}, "webhooks": [ours["webhooks"][0] | own]}):
            sandbox.wait_until(lambda: create() and called.is_set(), "the other webhook")
            yield lambda: create().check()
        server.shutdown()


def apply_policy(sandbox, text, **options):
    """Deploy as kubectl would with `--managed-by service`, which takes a fraction of Pulumi's time."""
    given = {"image": sandbox.image, "managed_by": "service", "replicas": sandbox.default_replicas} | options
    stages = render(resolver_of(text), ServiceOptions.parse(given))
    for objects in stages.values():
        for manifest in objects:
            sandbox.api.apply(manifest).check()

    def outcome():
        return sandbox.api.get(manifest).check()["metadata"]["annotations"].get(names.OUTCOME_ANNOTATION)

    said = sandbox.wait_until(outcome, "the deploy's outcome", 180)
    assert said == names.ENFORCED, said


@contextmanager
def repairs_paused(sandbox):
    """As by a deploy that has not written its last object yet."""
    last = sandbox.api.path("ConfigMap", names.DEPLOY_CONFIG_MAP, names.NAMESPACE)
    policy = sandbox.api.path("ConfigMap", names.POLICY_CONFIG_MAP, names.NAMESPACE)
    labels = sandbox.api.get(last).check()["metadata"]["labels"]

    def wait_for(outcome):
        said = (names.OUTCOME_ANNOTATION, outcome)
        sandbox.wait_until(lambda: said in sandbox.api.get(policy).check()["metadata"]["annotations"].items(), outcome)

    sandbox.api.patch(last, {"metadata": {"labels": {names.DEPLOY_LABEL: "none"}}}).check()
    try:
        wait_for(names.LOADED)
        yield
    finally:
        sandbox.api.patch(last, {"metadata": {"labels": labels}}).check()
        wait_for(names.ENFORCED)
