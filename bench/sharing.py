"""What the exact count costs: for one pod, for a burst, and in memory."""

import asyncio
import statistics
import time
from collections.abc import Iterable, Iterator, Sequence

import aiohttp
import yaml

from bench import cluster, released, workload
from bench.results import Invalid, Row, at_most
from bench.sizes import Sizes
from bench.workload import SLICE
from migwarden import names
from migwarden.cluster import credentials
from migwarden.cluster.api import Api, ClusterError, path
from migwarden.sandbox.base import is_ready
from migwarden.sandbox.client import Object
from migwarden.sandbox.embedded import EmbeddedSandbox

_BURST = 200
_PROJECTS = [f"shared-{number}" for number in range(10)]
_EXCLUDED = [f"excluded-{number}" for number in range(10)]
_PLENTY = 100_000


def policy(projects: Iterable[str]) -> str:
    """The benchmark's, with projects under every sort of cap."""
    document = yaml.safe_load(cluster.POLICY.read_bytes())
    document["cluster"]["exclude"] = ["excluded-*"]
    document["departments"] = {"science": {"gpuLimit": {"slices": _PLENTY}}}
    for name in projects:
        caps = {"gpus": {"slices": _PLENTY, "1g.12gb": "any"}, "perUser": {"slices": _PLENTY}}
        document["projects"][name] = {"tier": "research", "department": "science"} | caps
    return yaml.safe_dump(document)


def measure(sizes: Sizes) -> Iterator[Row]:
    with cluster.bare() as now:
        now.deploy(policy(_PROJECTS), replicas=2)
        for name in _PROJECTS:
            cluster.add_namespace(now, name, {})
        with cluster.bare() as before:
            released.deploy(before, cluster.POLICY.read_text(), replicas=2)
            cluster.add_namespace(before, "vision", {})
            yield from _one_at_a_time(now, before, sizes.creations)
        yield from _bursts(now, sizes.rounds)


def _one_at_a_time(now: EmbeddedSandbox, before: EmbeddedSandbox, count: int) -> Iterator[Row]:
    """The two clusters take turns. A pause lets each finish what a pod sets off, as between real pods."""
    lanes = ((now, _PROJECTS[0]), (before, "vision"))
    for noun, gpus, limit in (("pod without a GPU", {}, 1.0), ("GPU pod under shared caps", {SLICE: 1}, 1.25)):
        requests = [cluster.service_requests(now, kind) for kind in ("reads", "writes")]
        times: tuple[list[float], ...] = ([], [])
        for turn in range(2 * count):
            sandbox, namespace = lanes[turn % 2]
            time.sleep(0.02)
            started = time.perf_counter()
            sandbox.api.create(workload.pod(namespace, gpus)).check()
            times[turn % 2].append(time.perf_counter() - started)
        new, old = (statistics.median(lane) * 1000 for lane in times)
        yield at_most(f"creating a {noun}, against 0.1.0", new / old, limit, "x", f"{new:.1f} ms against {old:.1f}")
        reads, writes = (
            cluster.service_requests(now, kind) - n for kind, n in zip(("reads", "writes"), requests, strict=True)
        )
        if gpus:
            yield Row(f"API reads and writes for {count} of those", f"{reads} and {writes}")
        else:
            yield at_most(f"API reads and writes for {count} of those", reads + writes, 0)


def _bursts(sandbox: EmbeddedSandbox, rounds: int) -> Iterator[Row]:
    """The excluded namespaces meet no webhook. They have the same quota and LimitRange."""
    for name in _EXCLUDED:
        sandbox.create_namespace(name)
        for kind in ("LimitRange", "ResourceQuota"):
            copied = sandbox.api.get(sandbox.api.path(kind, names.PROJECT_QUOTA, _PROJECTS[0])).check()
            sandbox.api.create(copied | {"metadata": {"name": "by-hand", "namespace": name}}).check()
        cluster.add_namespace(sandbox, name, {})
    lanes = [[workload.pod(homes[n % 10], {SLICE: 1}) for n in range(_BURST)] for homes in (_PROJECTS, _EXCLUDED)]
    # The first round only opens the connections.
    results = asyncio.run(_send(sandbox, lanes * (rounds + 1), _BURST, pause=1))[2:]
    ours, alone = (statistics.median(seconds for seconds, _ in results[lane::2]) for lane in (0, 1))
    detail = f"{ours:.2f} s against {alone:.2f}"
    yield at_most(f"{_BURST} GPU pods at once in one department, against a quota alone", ours / alone, 1.5, "x", detail)
    refused = [reason for _, reasons in results[::2] for reason in reasons]
    yield at_most(f"pods refused, of {rounds * _BURST:,} that fit", len(refused), 0, detail="".join(refused[:1]))


async def _send(
    sandbox: EmbeddedSandbox, batches: Sequence[Iterable[Object]], at_once: int, pause: float = 0
) -> list[tuple[float, list[str]]]:
    """For each batch of pods, its time and its refusals."""
    results = []
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        api = Api(
            session,
            await credentials.load(sandbox.kubeconfig, None),
            lambda: credentials.load(sandbox.kubeconfig, None),
        )

        async def send(pods: Iterator[Object], refusals: list[str]) -> None:
            for pod in pods:
                try:
                    await api.create(path("pods", namespace=pod["metadata"]["namespace"]), pod)
                except ClusterError as error:
                    refusals.append(str(error))

        for batch in batches:
            await asyncio.sleep(pause)
            pods, started = iter(batch), time.perf_counter()
            refusals: list[str] = []
            await asyncio.gather(*(send(pods, refusals) for _ in range(at_once)))
            results.append((time.perf_counter() - started, refusals))
    return results


def many_pods(sizes: Sizes) -> Iterator[Row]:
    total, homes = 15 * sizes.large, [f"shared-{number}" for number in range(200)]
    with_gpus = 2 * sizes.large

    def pods() -> Iterator[Object]:
        for number in range(total):
            has_gpu = number * with_gpus // total != (number + 1) * with_gpus // total
            pod = workload.pod(homes[number % 199], {SLICE: 1} if has_gpu else {})
            pod["metadata"]["name"] = f"a-name-as-long-as-a-deployments-pod-has-{number}"
            pod["metadata"]["annotations"] |= {names.PERSON_ANNOTATION: f"person-{number % 5000}@example.org"}
            yield pod

    with cluster.bare() as sandbox:
        sandbox.deploy(policy(homes), managed_by="service")
        for name in homes:
            cluster.add_namespace(sandbox, name, {})
        (replica,) = sandbox.service_pids()

        def peak_once_counted(count: int) -> float:
            def has_counted() -> bool:
                time.sleep(1)
                texts = sandbox.service_metrics().values()
                return [cluster.metric(text, "migwarden_gpus_used", SLICE) for text in texts] == [count]

            sandbox.wait_until(has_counted, "the replica's count", 900)
            return cluster.peak_mebibytes(cluster.replica(sandbox))

        empty = peak_once_counted(0)
        # Only the replica's watch matters here, and all of these would make filling the cluster take an hour.
        kinds = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
        configurations = [sandbox.api.get(sandbox.api.path(kind, names.SERVICE)).check() for kind in kinds]
        for configuration in configurations:
            sandbox.api.delete(configuration).check()
        for program in ("kube-controller-manager", "kube-scheduler"):
            sandbox.processes.kill(program)
        time.sleep(2)
        for name in homes:
            for kind in ("ResourceQuota", "LimitRange"):
                sandbox.api.delete(sandbox.api.path(kind, names.PROJECT_QUOTA, name)).check()
        ((_, refusals),) = asyncio.run(_send(sandbox, [pods()], 16))
        if refusals:
            raise Invalid(refusals[0])
        watched = peak_once_counted(with_gpus)
        # Without them, a replica that starts would have no policy in force.
        for configuration in configurations:
            kept = {key: configuration["metadata"][key] for key in ("name", "labels", "annotations")}
            sandbox.api.create(configuration | {"metadata": kept}).check()
        sandbox.kill_replica(replica)
        started = time.perf_counter()
        sandbox.wait_until(lambda: not any(map(is_ready, sandbox.service_pods())), "the replica to stop")
        listed = peak_once_counted(with_gpus)
        seconds = time.perf_counter() - started
        detail = f"{empty:.0f} with none; {watched:.0f} as they came; {listed:.0f} after a restart"
        size = f"{total:,} pods, {with_gpus:,} with GPUs"
        yield at_most(f"more peak memory with {size}", max(watched, listed) - empty, 60, "MiB", detail)
        yield Row(f"ready after a restart, {size}", f"{seconds:.0f} s")
