"""One replica in a large cluster: of namespaces with a tier label, and of projects."""

import itertools
import json
import random
import re
import statistics
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

from bench import cluster, generated, load, workload
from bench.capture import Review, capture
from bench.results import Invalid, Row, at_most
from bench.sizes import Sizes
from migwarden.render import stack
from migwarden.render.service import ServiceOptions
from migwarden.sandbox.embedded import EmbeddedSandbox
from migwarden.validation import parse_policy

_REVIEWS_A_SECOND = 200
_SCRAPE_SECONDS = 15
_LONGEST_SECONDS = 600
_ALLOWED_PODS = 200


def namespaces(sizes: Sizes) -> Iterator[Row]:
    with cluster.deployed() as sandbox:
        reviews = capture(sandbox, sizes.pods)
        tiers = dict(
            zip((f"ns-{number:05}" for number in range(sizes.large - 2)), itertools.cycle(workload.TIERS.values()))
        )
        cluster.spare_the_control_plane(sandbox)
        sandbox.scale_service(0)
        _create_namespaces(sandbox, {name: tier for name, tier in tiers.items() if name not in workload.TIERS})
        yield from _while_creating(sandbox, reviews, sizes)
        yield _against_a_small_cluster(sandbox, reviews, tiers, sizes)
        cluster.share_cores(sandbox)

        size, writes, peak = f"{sizes.large:,} namespaces", cluster.service_requests(sandbox, "writes"), _peak(sandbox)
        yield _restart(sandbox, size)
        yield from _traffic(sandbox, writes)
        yield _memory(sandbox, size, peak)


def projects(sizes: Sizes) -> Iterator[Row]:
    """The rendered objects go straight to the API server, and the controller makes the quotas."""
    resolver = parse_policy(generated.policy(sizes.large).encode()).resolver
    with cluster.bare() as sandbox:
        cluster.spare_the_control_plane(sandbox)
        options = ServiceOptions.parse({"image": sandbox.image, "replicas": 1, "managed_by": "service"})
        for objects in stack.render(resolver, options).values():
            for manifest in objects:
                sandbox.api.create(manifest).check()
        sandbox.wait_for_service(_LONGEST_SECONDS)
        cluster.wait_for_quotas(sandbox, sizes.large)
        size, peak = f"{sizes.large:,} projects", _peak(sandbox)
        yield _restart(sandbox, size)
        yield _memory(sandbox, size, peak)


def _create_namespaces(sandbox: EmbeddedSandbox, tiers: dict[str, str]) -> None:
    def create(name: str) -> None:
        metadata = {"name": name, "labels": {"tier": tiers[name]}}
        sandbox.api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}).check()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(create, tiers))


def _spread(reviews: Sequence[Review], tiers: dict[str, str], count: int) -> list[Review]:
    """The same reviews, each moved to a namespace of the same tier, so that the load reaches all of the caches."""
    shuffled = random.Random(9).sample(list(tiers), len(tiers))
    places = {tier: itertools.cycle([name for name in shuffled if tiers[name] == tier]) for tier in set(tiers.values())}
    homes = [json.loads(review.body)["request"]["namespace"] for review in reviews]
    return [
        Review(review.route, review.body.replace(home.encode(), next(places[tiers[home]]).encode()))
        if home in tiers
        else review
        for review, home in itertools.islice(itertools.cycle(zip(reviews, homes, strict=True)), count)
    ]


def _against_a_small_cluster(
    large: EmbeddedSandbox, reviews: Sequence[Review], tiers: dict[str, str], sizes: Sizes
) -> Row:
    """By the replicas' CPU time. They take turns, since a machine's speed drifts by more than the target allows."""
    with cluster.deployed() as small:
        cluster.divide_cores(small)
        turns = [
            (load.service(sandbox), _spread(reviews, places, sizes.large))
            for sandbox, places in ((large, tiers), (small, workload.TIERS))
        ]
        rounds = [
            [load.saturate(server, spread, sizes.seconds).cpu_seconds_each for server, spread in turns]
            for _ in range(2 * sizes.rounds)
        ]
    ratios = sorted(many / few for many, few in rounds)
    many, few = (statistics.median(each) * 1e6 for each in zip(*rounds, strict=True))
    detail = f"{many:.0f} µs against {few:.0f}; rounds {ratios[0]:.2f} to {ratios[-1]:.2f}"
    measure = f"review time at {sizes.large:,} namespaces, against 10"
    return at_most(measure, statistics.median(ratios), 1.2, "x", detail)


@contextmanager
def _scraped(sandbox: EmbeddedSandbox, done: Event, quotas: float) -> Iterator[None]:
    """Fetch /metrics as Prometheus would. Sets `done` once there are this many quotas."""
    (pod,) = sandbox.service_pids()

    def scrape() -> None:
        for second in itertools.count(1):
            if done.wait(1):
                return
            if second % _SCRAPE_SECONDS == 0:
                sandbox.service_get(pod, "/metrics")
            if cluster.count(sandbox, "ResourceQuota") >= quotas:
                done.set()

    with ThreadPoolExecutor(1) as pool:
        scraping = pool.submit(scrape)
        try:
            yield
        finally:
            done.set()
            scraping.result()


def _while_creating(sandbox: EmbeddedSandbox, reviews: Sequence[Review], sizes: Sizes) -> Iterator[Row]:
    """A new replica finds every namespace bare, and its controller works as fast as the API server lets it."""
    sandbox.scale_service(1)
    cluster.divide_cores(sandbox)
    server, made = load.service(sandbox), cluster.count(sandbox, "ResourceQuota")
    if made > sizes.large / 2:
        raise Invalid("The controller was half done before the load began. Use more namespaces.")
    with _scraped(sandbox, done := Event(), sizes.large):
        busy = load.at_rate(server, reviews, _REVIEWS_A_SECOND, _LONGEST_SECONDS, done.is_set)
    cluster.wait_for_quotas(sandbox, sizes.large)
    with _scraped(sandbox, Event(), float("inf")):
        idle = load.at_rate(server, reviews, _REVIEWS_A_SECOND, 2 * sizes.rounds * sizes.seconds)
    tail, idle_tail = (load.percentile(each, 99) * 1000 for each in (busy, idle))
    seconds = len(busy) / _REVIEWS_A_SECOND
    detail = f"{tail:.2f} ms against {idle_tail:.2f}; {sizes.large - made:,} namespaces in {seconds:.0f} s"
    yield at_most("review p99 while the controller creates, against idle", tail / idle_tail, 3, "x", detail)


def _peak(sandbox: EmbeddedSandbox) -> float:
    # A scrape works out every namespace's policy.
    sandbox.service_metrics()
    return cluster.peak_mebibytes(cluster.replica(sandbox))


def _restart(sandbox: EmbeddedSandbox, size: str) -> Row:
    sandbox.scale_service(0)
    started = time.perf_counter()
    sandbox.scale_service(1)
    return at_most(f"ready after start, {size}", time.perf_counter() - started, 10, "s")


def _memory(sandbox: EmbeddedSandbox, size: str, creating: float) -> Row:
    """After the API server's restart a replica lists everything again, and for a moment holds it twice."""
    started = _peak(sandbox)
    sandbox.restart_api_server()
    (pod,) = sandbox.service_pids()

    def has_listed_again() -> bool:
        time.sleep(1)
        elapsed = time.monotonic() - restarted
        ages = re.findall(r"^migwarden_cache_age_seconds\S+ (\S+)", sandbox.service_get(pod, "/metrics")[1], re.M)
        return max(map(float, ages)) < elapsed

    restarted = time.monotonic()
    sandbox.wait_until(has_listed_again, "fresh lists", 120)
    relisted = _peak(sandbox)
    detail = f"creating {creating:.0f}, started {started:.0f}, listing again {relisted:.0f}"
    return at_most(f"peak memory, {size}", max(creating, relisted), 170, "MiB", detail)


def _traffic(sandbox: EmbeddedSandbox, writes_before: int) -> Iterator[Row]:
    """Each pod also changes its quota's status, which the controller sees and must leave alone."""
    reads_before = cluster.service_requests(sandbox, "reads")
    if not (reads_before and writes_before):
        raise Invalid("The API server has counted none of the service's requests.")
    for number in range(_ALLOWED_PODS):
        namespace = (workload.PROJECTS[0], *workload.TIERS)[number % 3]
        sandbox.api.create(workload.pod(namespace, {workload.SLICE: 1} if number % 2 else {})).check()
    reads = cluster.service_requests(sandbox, "reads") - reads_before
    yield at_most(f"API reads for {_ALLOWED_PODS} allowed pods", reads, 0)
    # Until the new replica has been through every namespace.
    replica = cluster.replica(sandbox)
    sandbox.wait_until(lambda: replica.cpu_percent(2) < 10, "an idle replica")
    for_the_ledger = sum(
        cluster.metric(text, "migwarden_ledger_writes_total") for text in sandbox.service_metrics().values()
    )
    writes = cluster.service_requests(sandbox, "writes") - writes_before - for_the_ledger
    yield at_most(
        "writes but the ledger's, over a restart and those pods", writes, 0, detail=f"{writes_before:,} before"
    )
