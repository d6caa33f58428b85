"""Which quotas a MIG pod outside any grant is judged by, when the cache and the API server disagree."""

import asyncio
from types import SimpleNamespace

import msgspec
import pytest

from migwarden.admission import verdict
from migwarden.admission.review import Review
from migwarden.kube.pod import as_pod
from migwarden.kube.quotas import Quota
from migwarden.server import gathering
from tests.builders import SMALL, facts_of, pod, policy_text, quota, resolver_of

RESOLVER = resolver_of(policy_text(projects={"lab": {}, "granted": {"gpus": {SMALL: 1}}}))


def quotas(state):
    made = msgspec.convert(quota({f"requests.{SMALL}": 1}), Quota)
    return {"counted": [made.unused()], "new": [made], "none": [], None: None}[state]


@pytest.mark.parametrize(
    ("project", "cached", "is_live", "read", "cached_later", "expected"),
    [
        ("lab", "counted", True, "none", "counted", ([], 0, True)),
        ("granted", "none", False, "none", "none", ([], 0, True)),
        ("lab", "none", True, "counted", "none", ([], 1, True)),
        ("lab", "none", True, None, "none", (["mig-no-quota"], 1, True)),
        ("lab", "counted", False, "none", "counted", (["mig-no-quota"], 1, True)),
        ("lab", "counted", False, None, "counted", ([], 1, False)),
        ("lab", "new", True, "new", "counted", ([], 1, True)),
        ("lab", "new", True, "new", "new", (["quota-not-ready"], 1, True)),
    ],
)
def test_quotas_are_read_only_in_doubt(project, cached, is_live, read, cached_later, expected, monkeypatch):
    monkeypatch.setattr(gathering, "_PATIENCE_SECONDS", 0.05)
    reads = []

    async def read_quotas(namespace):
        reads.append(namespace)
        return quotas(read)

    watch = SimpleNamespace(live=is_live, items={"lab": dict(enumerate(quotas(cached_later)))})
    gatherer = gathering.Gatherer(SimpleNamespace(quotas=watch), SimpleNamespace(quotas=read_quotas), None)
    review = Review(as_pod(pod(gpus={SMALL: 1})), RESOLVER.project(project), RESOLVER, facts_of(RESOLVER, project))
    review.facts.quotas = quotas(cached)
    are_current = asyncio.run(gatherer.refresh_quotas(review))
    assert ([violation.code for violation in verdict.denials(review)], len(reads), are_current) == expected
