"""The shipped ledger, watches and rules, in a world of lagging watches, lost writes, late pods and skewed clocks."""

import asyncio
import json
import random
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import msgspec
import pytest

from migwarden import telemetry
from migwarden.admission import verdict
from migwarden.admission.claim_review import ClaimReview
from migwarden.admission.review import Review
from migwarden.cluster import watch
from migwarden.cluster.api import ClusterError
from migwarden.gpus.holders import Holder
from migwarden.kube.dra import Claim
from migwarden.kube.pod import as_pod
from migwarden.ledger import book, count
from migwarden.ledger.ledger import Ledger
from tests.builders import MEDIUM, SMALL, facts_of, pod, policy_text, resolver_of
from tests.dra import claim, request
from tests.generators import SEEDS
from tests.ledger.world import Connection, VirtualLoop, World

PROJECT = {
    "department": "d",
    "gpus": {"slices": 5, "1g.12gb": "any", "2g.24gb": 1},
    "perUser": {"slices": 4},
    "borrow": {"1g.12gb": 2},
}
RESOLVER = resolver_of(
    policy_text(departments={"d": {"gpuLimit": {"slices": 8}}}, projects=dict.fromkeys("ab", PROJECT))
)
SLICES = {SMALL: 1, MEDIUM: 2}
REQUEST_TIMEOUT = 60


def as_claim(document, resource, person, borrows):
    record = json.dumps({"gpus": {resource: 1}, "person": person, "borrows": borrows})
    metadata = document["metadata"] | {"annotations": {"migwarden.io/counted-as": record}}
    return claim(metadata["namespace"], request(resource.removeprefix("nvidia.com/mig-"))) | {"metadata": metadata}


def over_a_cap(stored):
    """Worked out apart from the product's own sums. Each cap's key starts with its size."""
    used = Counter()
    for each in stored:
        home, (resource, person, borrows) = each["metadata"]["namespace"], each["asked"]
        slices = SLICES[resource]
        used[4, home, person] += slices
        if borrows:
            used[2 if resource == SMALL else 0, home, "borrowed"] += 1
        else:
            used.update({(5, home): slices, (8,): slices, (1, home, MEDIUM): resource == MEDIUM})
    return [cap for cap, total in used.items() if total > cap[0]]


class Run:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.world = World(self.rng)
        self.replicas = {}
        self.outcomes, self.breaches = Counter(), []
        self.is_announced = False

    def start(self, number):
        """Its clock is off by any amount, and runs up to 5% fast or slow."""
        if number in self.replicas:
            self.replicas[number][1].cancel()
        now, offset, rate = asyncio.get_running_loop().time, self.rng.uniform(-1e6, 1e6), self.rng.uniform(0.95, 1.05)
        ledger = Ledger(
            Connection(self.world),
            lambda: RESOLVER,
            lambda: self.is_announced,
            lambda _: (),
            lambda: now() * rate + offset,
        )
        self.replicas[number] = ledger, asyncio.create_task(ledger.run())

    async def create(self, home, name, resource, person, *, borrows=False, by_claim=False):
        world, rng, clock = self.world, self.rng, asyncio.get_running_loop().time
        document = pod(namespace=home, gpus={resource: 1}, annotations={"migwarden.io/person": person})
        document["spec"]["priorityClassName"] = "gpu-borrowed" * borrows
        document["metadata"] |= {"name": f"{home}-{name}", "uid": next(world.uids)}
        plural, deadline = "resourceclaims" if by_claim else "pods", clock() + REQUEST_TIMEOUT
        if by_claim:
            document = as_claim(document, resource, person, borrows)

        async def ask(ledger):
            given = (RESOLVER.project(home), RESOLVER, replace(facts_of(RESOLVER, home), tally=ledger.tally))
            review = (
                ClaimReview(msgspec.convert(document, Claim), *given) if by_claim else Review(as_pod(document), *given)
            )
            if by_claim:
                review.owner = Holder(home, "its-pod", (), person, borrows)
            return await ledger.reserve(document["metadata"]["uid"], review.holder, lambda: verdict.over_caps(review))

        # Some pods come through two webhooks.
        asked = [rng.choice(list(self.replicas.values()))[0] for _ in range(1 + world.goes_wrong(3))]
        if denials := [denial.code for answer in await asyncio.gather(*map(ask, asked)) for denial in answer]:
            self.outcomes[denials[0]] += 1
            return False
        # Another webhook may hold it up to the last moment, or refuse it.
        await asyncio.sleep(rng.choice([rng.random(), 0.999]) * (deadline - clock()) if world.goes_wrong(5) else 0.01)
        if world.goes_wrong(2) or document["metadata"]["name"] in world.objects[plural]:
            self.outcomes["never arrived"] += 1
            return False
        world.store(plural, document | {"asked": (resource, person, borrows)}, "ADDED")
        self.outcomes["admitted"] += 1
        self.breaches += over_a_cap(each for _, each in self.stored())
        return True

    def stored(self):
        return [(plural, each) for plural in ("pods", "resourceclaims") for each in self.world.objects[plural].values()]

    def disturb(self):
        world, rng = self.world, self.rng
        if (stored := self.stored()) and rng.random() < 0.3:
            world.store(*rng.choice(stored), rng.choice(["DELETED", "DELETED", "MODIFIED"]))
        if rng.random() < 0.01:
            self.start(rng.randrange(3))
        if world.ledger and rng.random() < 0.003:
            self.outcomes["ledger lost"] += 1
            if rng.random() < 0.5:
                world.store("configmaps", world.ledger, "DELETED")
            else:
                world.write_ledger(world.ledger | {"data": {"ledger.json": rng.choice(["{}", "nonsense"])}}, "kubectl")

    async def play(self, seconds):
        world, rng, clock = self.world, self.rng, asyncio.get_running_loop().time
        world.version = 1
        for number in range(3):
            self.start(number)
        await asyncio.sleep(2)
        self.is_announced, world.trouble = True, 0.03
        async with asyncio.TaskGroup() as requests:
            while clock() < seconds:
                await asyncio.sleep(rng.expovariate(1))
                self.disturb()
                for _ in range(rng.choice([0, 1, 1, 4])):
                    details = (
                        rng.choice("ab"),
                        rng.randrange(40),
                        rng.choice([SMALL, SMALL, MEDIUM]),
                        rng.choice("xy"),
                    )
                    requests.create_task(self.create(*details, borrows=rng.random() < 0.2, by_claim=rng.random() < 0.3))
        world.trouble = 0
        for plural, each in self.stored():
            world.store(plural, each, "DELETED")
        await asyncio.sleep(300)
        self.left = (
            world.ledger["data"]["ledger.json"],
            [ledger.tally.in_department("d") for ledger, _ in self.replicas.values()],
        )
        last = [self.create(home, number, SMALL, f"p{number}") for home in "ab" for number in range(10)]
        self.places = sum(await asyncio.gather(*last))


@pytest.fixture
def play(monkeypatch):
    def only_lost_requests(task, error, **_):
        assert isinstance(error, ClusterError), error

    def played(seed):
        run = Run(seed)
        with asyncio.Runner(loop_factory=VirtualLoop) as runner:
            monkeypatch.setattr(watch, "time", SimpleNamespace(monotonic=runner.get_loop().time))
            monkeypatch.setattr(watch, "random", run.rng)
            runner.run(run.play(900))
        assert all(task.cancelled() for _, task in run.replicas.values()), "a replica crashed"
        return run

    monkeypatch.setattr(telemetry, "failed", only_lost_requests)
    monkeypatch.setattr(telemetry, "log", lambda *_, **__: None)
    return played


@pytest.mark.parametrize("seed", SEEDS)
def test_no_cap_is_ever_exceeded_and_every_place_is_free_in_the_end(play, seed):
    run = play(seed)
    assert run.breaches == []
    assert "reservations" not in run.left[0]
    assert (run.left[1], run.places) == ([{}] * 3, 8)
    assert run.outcomes["admitted"] > 20
    assert {"department-over-limit", "gpu-over-grant", "borrow-over-limit", "try-again"} <= run.outcomes.keys()


def ignore_the_floor(monkeypatch):
    monkeypatch.setattr(count.Count, "arrival", lambda *given, real=count.Count.arrival: real(*given) and 0)


def expire_too_soon(monkeypatch):
    monkeypatch.setattr(count, "RESERVATION_SECONDS", 5)


def forget_the_loss(monkeypatch):
    monkeypatch.setattr(book, "after_a_loss", book.Book)


@pytest.mark.parametrize("weaken", [ignore_the_floor, expire_too_soon, forget_the_loss])
def test_the_model_finds_a_leak_in_a_weakened_ledger(play, monkeypatch, weaken):
    weaken(monkeypatch)
    assert any(play(seed).breaches for seed in range(30))
