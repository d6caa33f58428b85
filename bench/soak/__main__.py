"""Run the soak. Exit status: 0 every target is met, 1 one is missed, 2 it could not be run to its end."""

import argparse
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from bench import cluster, load, workload
from bench.capture import Review, capture
from bench.results import Invalid, Row, at_least, at_most, run_parts
from bench.sizes import add_options, size
from bench.soak import caps, inspection, people, races
from bench.soak.people import People
from bench.soak.relay import Relay
from bench.soak.replicas import Replica
from migwarden.programs import WaitTimeout, say
from migwarden.sandbox import control_plane
from migwarden.sandbox.embedded import EmbeddedSandbox
from migwarden.validation import parse_policy

# How long a fault lasts, and the calm after it.
_SECONDS = 2
# Cycles in which a replica's memory may still grow, as its allocator settles.
_WARM_UP = 2


@dataclass(frozen=True)
class Sizes:
    cycles: int = size(30, _WARM_UP + 1, 200, "cycles of faults, of about 20 s each")
    flood: int = size(3000, 100, 100_000, "denied pods in the flood")
    tries: int = size(30, 1, 1000, "tries at each race with an administrator")


def soak(sizes: Sizes) -> Iterator[Row]:
    with cluster.deployed(people.policy()) as sandbox, Relay(control_plane.addresses(sandbox.folder).api_port) as relay:
        reviews = capture(sandbox, 100)
        for namespace in (*workload.PROJECTS, *workload.TIERS):
            sandbox.api.delete(sandbox.api.path("Pod", namespace=namespace), now=True).check()
        sandbox.scale_service(0)
        replicas = [Replica(sandbox, number, relay.url) for number in range(2)]
        for replica in replicas:
            replica.start()
        everyone = People(sandbox.api)
        with everyone.at_work():
            yield _faults(sandbox, relay, replicas, reviews, sizes.cycles)
            _outage(replicas)
        yield from _what_got_in(everyone, sandbox)
        yield from _end_state(sandbox)
        yield from _flood(sandbox, len(replicas), sizes.flood)
        yield from races.measure(sandbox.api, sizes.tries)
        tracebacks = sum(replica.log.count("Traceback") for replica in replicas)
        yield at_most("tracebacks in the replicas' logs", tracebacks, 0)


def _faults(
    sandbox: EmbeddedSandbox, relay: Relay, replicas: Sequence[Replica], reviews: Sequence[Review], cycles: int
) -> Row:
    """One replica is killed in every cycle. The other lives through them all, and its memory is watched."""
    survivor, victim = replicas
    server, resident = load.service(sandbox, survivor.process), []
    for cycle in range(cycles):
        with relay.cut():
            time.sleep(_SECONDS)
            sandbox.compact_etcd()
        time.sleep(_SECONDS)
        victim.kill()
        # Far more reviews than the API server could send, so that a small leak shows.
        load.saturate(server, reviews, _SECONDS)
        victim.start()
        sandbox.restart_api_server()
        time.sleep(3 * _SECONDS)
        resident.append(survivor.process.memory_info().rss / 2**20)
        say(f"  cycle {cycle + 1} of {cycles}: {resident[-1]:.1f} MiB")
    settled = resident[_WARM_UP - 1]
    detail = f"{settled:.1f} to {resident[-1]:.1f} MiB; {survivor.reviews:,} reviews"
    return at_most(
        f"memory growth from cycle {_WARM_UP} to {cycles}", (resident[-1] / settled - 1) * 100, 5, "%", detail
    )


def _outage(replicas: Sequence[Replica]) -> None:
    for replica in replicas:
        replica.kill()
    time.sleep(2 * _SECONDS)
    for replica in replicas:
        replica.start()
    time.sleep(_SECONDS)


def _what_got_in(everyone: People, sandbox: EmbeddedSandbox) -> Iterator[Row]:
    counts = everyone.counts
    if not (counts["forbidden"] and counts["edits"] and counts["namespaces"]):
        raise Invalid(f"Too little happened during the soak: {dict(counts)}")
    yield Row("quota edits, and namespaces made", f"{counts['edits']:,} and {counts['namespaces']:,}")
    yield at_least("good pods admitted", counts["allowed"], 1, detail=f"{counts['held up']:,} held up by a fault")
    detail = "; ".join([f"of {counts['forbidden']:,}", *sorted(set(everyone.admitted))])
    yield at_most("forbidden pods admitted", len(everyone.admitted), 0, detail=detail)
    for name, cap in everyone.caps.items():
        if cap.count(sandbox.api) is None or cap.admitted <= caps.PLACES:
            raise Invalid(f"The pods under {name} were not counted, or too few got in: {cap.admitted}.")
        yield at_most(f"pods past {name}", cap.excess, 0, detail=f"{cap.admitted:,} admitted of {cap.asked:,}")


def _end_state(sandbox: EmbeddedSandbox) -> Iterator[Row]:
    api, resolver = sandbox.api, parse_policy(people.policy().encode()).resolver
    with suppress(WaitTimeout):
        sandbox.wait_until(lambda: not inspection.drifted(api, resolver), timeout=10)
    drifted = inspection.drifted(api, resolver)
    # After so many restarts of the API server, Kubernetes' own controllers back off for a minute or more.
    with suppress(WaitTimeout):
        sandbox.wait_until(lambda: not inspection.not_taken_up(api), timeout=180)
    found = {
        "forbidden pods": [pod["metadata"]["name"] for pod in api.list("Pod", labels=people.FORBIDDEN)],
        "exceeded quotas": inspection.exceeded(api),
        "drifted quotas and LimitRanges": drifted,
        "quotas that Kubernetes has not taken up": inspection.not_taken_up(api),
    }
    for what, names in found.items():
        yield at_most(f"{what} at the end", len(names), 0, detail=", ".join(names[:3]))


def _flood(sandbox: EmbeddedSandbox, replicas: int, count: int) -> Iterator[Row]:
    """Of pods that lack a quota, the one denial for which the service would read live."""
    pod, started = workload.pod(people.OPEN, {workload.SLICE: 1}), time.monotonic()
    before = {kind: cluster.service_requests(sandbox, kind) for kind in ("reads", "writes")}
    with ThreadPoolExecutor(4) as pool:
        if not all(pool.map(lambda _: "mig-no-quota" in sandbox.api.create(pod).message, range(count))):
            raise Invalid("A pod of the flood was not denied for the lack of a quota.")
    # Each replica may spend its burst, and then one a second.
    for kind, burst in (("reads", 10), ("writes", 25)):
        made, seconds = cluster.service_requests(sandbox, kind) - before[kind], time.monotonic() - started
        limit = replicas * (burst + round(seconds))
        yield at_most(f"API {kind} for {count:,} denied pods", made, limit, detail=f"in {seconds:.0f} s")


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.soak", description=__doc__)
    add_options(parser, Sizes)
    sizes = Sizes(**vars(parser.parse_args()))
    return run_parts({"soak": lambda: soak(sizes)})


if __name__ == "__main__":
    sys.exit(main())
