"""Damaged input to each parser that we wrote: a clear refusal or a result, and never an "allowed" from an error."""

import asyncio
import contextlib
import json
from collections import Counter
from random import Random
from types import SimpleNamespace

import pytest
import yaml

from migwarden.admission.tally import Tally
from migwarden.gpus import kinds
from migwarden.kube import naming, quantity
from migwarden.kube.meta import Labelled, LabelledMetadata
from migwarden.problems import PolicyError
from migwarden.render.service import ServiceOptions
from migwarden.render.stack import render
from migwarden.server.admission_app import admission_app
from migwarden.server.gathering import Gatherer
from migwarden.server.handlers import Handlers
from migwarden.server.paths import Route
from migwarden.validation import load_policy, parse_policy
from tests.builders import MEDIUM, container, facts_of, in_namespace
from tests.cases import CASES, CLASSES, POLICIES
from tests.generators import SEEDS

PATHS = (Route.MUTATE, Route.VALIDATE, Route.WARN)
UNGRANTED = "nvidia.com/mig-7g.80gb"
ODD = [
    None,
    True,
    0,
    -1,
    2**70,
    1.5,
    "",
    "1",
    "0",
    "-1",
    "1e999",
    "9" * 99,
    "~/",
    "\n",
    "é",
    "٣",
    "*",
    [],
    [None],
    [[]],
    [{}],
    {},
    {"": {}},
]
TOKENS = [
    b"&a ",
    b"*a",
    b"<<: ",
    b"!!set ",
    b"? ",
    b"- ",
    b": ",
    b"\n",
    b"\t",
    b"{",
    b"]",
    b'"',
    b"\\ud800",
    b"\x00",
    b"\xff",
    b"null",
    b"---",
]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def damaged_tree(rng, document):
    document = json.loads(json.dumps(document, default=str))
    for _ in range(rng.randint(1, 3)):
        found = list(places(document)) or [({"": 0}, "")]
        (parent, key), (donor, donated) = rng.choice(found), rng.choice(found)
        replacement = json.loads(json.dumps(rng.choice([rng.choice(ODD), donor[donated]])))
        action = rng.random()
        if action < 0.2:
            del parent[key]
        elif action < 0.4 and isinstance(parent, dict):
            parent[str(rng.choice([donated, replacement]))] = parent.pop(key)
        else:
            parent[key] = replacement
    return document


def damaged_bytes(rng, content):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(content) + 1)
        content = content[:at] + rng.choice([*TOKENS, b"", rng.randbytes(1)]) + content[at + rng.choice([0, 1, 9]) :]
    return content


@pytest.mark.parametrize("seed", SEEDS)
def test_a_damaged_policy_is_refused_with_a_place_or_renders(seed):
    rng, rendered = Random(seed), 0
    for content in (path.read_bytes() for path in POLICIES.values()):
        tree = yaml.safe_load(content)
        for _ in range(150):
            for damaged in (damaged_bytes(rng, content), json.dumps(damaged_tree(rng, tree)).encode()):
                try:
                    render(parse_policy(damaged).resolver, ServiceOptions("image"))
                    rendered += 1
                except PolicyError as error:
                    assert all(problem.line for problem in error.problems), damaged
    assert rendered


@pytest.mark.parametrize("seed", SEEDS)
def test_a_damaged_gpu_name_or_quantity_is_refused_or_is_one_that_kubernetes_takes(seed):
    rng, taken = Random(seed), Counter()
    for _ in range(3000):
        name, amount = (
            damaged_bytes(rng, rng.choice(sound)).decode(errors="ignore")
            for sound in ([b"1g.10gb+me", MEDIUM.encode(), b"gpu"], [b"1.5Gi", b"2e3", b"500m"])
        )
        try:
            resource = kinds.parse(name).resource
        except ValueError:
            pass
        else:
            assert kinds.built_in_kind(resource) or resource == name
            assert kinds.parse(resource).resource == naming.label_key(resource)
            taken["names"] += 1
        with contextlib.suppress(ValueError):
            assert quantity.parse(quantity.canonical(amount)) == quantity.parse(amount)
            taken["quantities"] += 1
    assert min(taken["names"], taken["quantities"]) > 20, taken


def service_for(case):
    """The shipped routes and handlers, over caches that hold this case's namespace under any name."""
    resolver = load_policy(POLICIES[case.policy]).resolver
    namespace = Labelled(LabelledMetadata(case.namespace.name, labels=case.namespace.labels))

    async def no_read(_):
        return None

    nothing = SimpleNamespace(items={}, served=False)
    caches = SimpleNamespace(
        claim_templates=nothing,
        device_classes=nothing,
        namespaces=SimpleNamespace(get=lambda _: namespace),
        quotas=SimpleNamespace(live=True),
        facts=lambda *_: facts_of(resolver, case.namespace.name, case.namespace.labels, CLASSES),
    )
    policies, denials = (
        SimpleNamespace(
            in_force=resolver, is_registered=True, digest="1", previous=None, previous_digest="", next_digest=""
        ),
        SimpleNamespace(record=lambda *_, **__: None),
    )

    async def is_sure():
        return True

    async def reserve(uid, holder, judge):
        return judge()

    ledger = SimpleNamespace(catch_up=is_sure, reserve=reserve, tally=Tally(resolver), claims=nothing)
    return admission_app(
        Handlers(Gatherer(caches, SimpleNamespace(quotas=no_read), ledger), ledger, policies, denials, kubernetes=37),
        SimpleNamespace(route=Route),
        SimpleNamespace(stopping=False),
        SimpleNamespace(answer=None),
        None,
    )


async def post(app, path, body):
    sent = []

    async def receive():
        return {"type": "http.request", "body": body}

    async def send(message):
        sent.append(message)

    await app({"type": "http", "method": "POST", "path": path, "headers": [], "query_string": b""}, receive, send)
    return sent[0]["status"], sent[1]["body"]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_damaged_review_never_crashes_and_a_forbidden_slice_in_it_never_passes(seed):
    rng, forbidden = Random(seed), container("forbidden", gpus={UNGRANTED: 1})
    statuses = {what: Counter() for what in (*PATHS, UNGRANTED)}

    async def fuzz(case):
        app, document = service_for(case), in_namespace(case.pod, case.namespace.name)
        request = {"uid": "1", "kind": {"kind": "Pod"}, "operation": "CREATE", "namespace": case.namespace.name}
        template = {"kind": {"kind": "Job"}, "object": {"spec": {"template": document}}}
        update = {"operation": "UPDATE", "subResource": rng.choice(["", "resize"]), "oldObject": document}
        for _ in range(8):
            whole = {"request": request | {"object": document} | rng.choice([{}, {}, template, update])}
            for path in PATHS:
                for body in (
                    damaged_bytes(rng, json.dumps(whole).encode()),
                    json.dumps(damaged_tree(rng, whole)).encode(),
                ):
                    status, _ = await post(app, path, body)
                    assert status in (200, 400), (path, body)
                    statuses[path][status] += 1
            damaged = damaged_tree(rng, document)
            if isinstance(spec := damaged.get("spec"), dict) and isinstance(spec.get("containers"), list):
                spec["containers"].append(forbidden)
            status, answer = await post(
                app, Route.VALIDATE, json.dumps({"request": request | {"object": damaged}}).encode()
            )
            statuses[UNGRANTED][status] += 1
            if status != 400:
                response = json.loads(answer)["response"]
                assert not response["allowed"], damaged
                assert UNGRANTED in response["status"]["message"], damaged

    governed = [case for case in CASES if case.namespace.name not in ("chat", "watched", "kyverno", "ci-7")]
    for case in rng.sample(governed, 50):
        asyncio.run(fuzz(case))
    # Refusing everything would meet all of the above.
    for what, counts in statuses.items():
        assert min(counts[200], counts[400]) > counts.total() / 20, (what, counts)
