import asyncio
import json
import time
from contextlib import asynccontextmanager, suppress

import pytest
import yaml
from aiohttp import web

from migwarden import telemetry
from migwarden.cluster import watch
from migwarden.cluster.api import connect
from migwarden.cluster.watch import Watch, until
from migwarden.kube.meta import Labelled
from tests.cluster.wire import kubeconfig, serving, splice


def item(name, version):
    return {"metadata": {"name": name, "resourceVersion": str(version)}}


def added(name, version):
    return {"type": "ADDED", "object": item(name, version)}


def error(code, message="", **details):
    return {"type": "ERROR", "object": {"code": code, "message": message, "details": details}}


class Server:
    """Its watches play what is put into `script`: an event, "reset" or "end"."""

    def __init__(self):
        self.version, self.names, self.is_served = 10, ["a"], True
        self.script, self.refusals = asyncio.Queue(), []
        self.lists, self.watched_from, self.watched_at = 0, [], []

    def play(self, *steps):
        for step in steps:
            self.script.put_nowait(step)

    async def __call__(self, request):
        if not self.is_served:
            return web.Response(status=404)
        if "watch" not in request.query:
            self.lists += request.query["limit"] != "1"
            items = [item(name, 1) for name in self.names]
            return web.json_response({"metadata": {"resourceVersion": str(self.version)}, "items": items})
        self.watched_from.append(int(request.query["resourceVersion"]))
        self.watched_at.append(time.monotonic())
        if self.refusals:
            return self.refusals.pop()
        response = web.StreamResponse()
        await response.prepare(request)
        with suppress(TimeoutError):
            async with asyncio.timeout(int(request.query["timeoutSeconds"])):
                while isinstance(step := await self.script.get(), dict):
                    await response.write(json.dumps(step).encode() + b"\n")
                if step == "reset":
                    request.transport.abort()
        return response


@asynccontextmanager
async def running(cache):
    task = asyncio.create_task(cache.run())
    try:
        assert await until(lambda: cache.live, 30)
        yield cache
    finally:
        task.cancel()


@pytest.fixture
def play(tmp_path):
    def run(scenario, *, is_served=True, **options):
        async def main():
            server = Server()
            server.is_served = is_served
            async with (
                serving(server) as port,
                connect(kubeconfig(tmp_path, f"http://127.0.0.1:{port}")) as api,
                running(Watch(api, "nodes", Labelled, **options)) as nodes,
            ):
                await scenario(server, nodes)

        asyncio.run(main())

    return run


@pytest.mark.parametrize(
    "fault", ["reset", "end", "silence", pytest.param(error(500), id="500"), pytest.param(error(429), id="429")]
)
def test_a_broken_watch_resumes_from_its_last_event_without_a_list(play, monkeypatch, fault):
    if fault == "silence":
        monkeypatch.setattr(watch, "SILENCE_SECONDS", 1)

    async def scenario(server, nodes):
        server.version = 11
        server.play(added("b", 11))
        assert await until(lambda: nodes.get("b"), 30)
        earlier = len(server.watched_from)
        if fault != "silence":
            server.play(fault)
        assert await until(lambda: len(server.watched_from) > earlier and nodes.live, 30)
        assert (server.watched_from[-1], server.lists, list(nodes.items[""])) == (11, 1, ["a", "b"])

    play(scenario)


@pytest.mark.parametrize("told_by", ["header", "event"])
def test_a_watch_waits_as_long_as_it_is_told_and_is_not_live_meanwhile(play, told_by):
    async def scenario(server, nodes):
        if told_by == "header":
            server.refusals.append(web.Response(status=429, headers={"Retry-After": "2"}))
            server.play("end")
            assert await until(lambda: not server.refusals, 30)
        told, earlier = server.watched_at[-1], len(server.watched_at)
        if told_by == "event":
            server.play(error(429, retryAfterSeconds=2))
        assert await until(lambda: not nodes.live, 30)
        assert await until(lambda: nodes.live, 30)
        assert time.monotonic() - told >= 2
        assert server.watched_at[earlier] - told >= 2
        assert server.lists == 1

    play(scenario)


def test_a_resumed_watch_is_live_only_once_it_has_caught_up(play, monkeypatch):
    monkeypatch.setattr(watch, "CATCH_UP_SECONDS", 60, raising=False)

    async def scenario(server, nodes):
        server.version = 12
        server.play("end", added("b", 11))
        assert await until(lambda: nodes.get("b"), 30)
        await asyncio.sleep(0.3)
        assert not nodes.live
        assert nodes.age >= 0.3
        server.play(added("c", 12))
        assert await until(lambda: nodes.get("c"), 30)
        assert nodes.live

    play(scenario)


def test_a_resumed_watch_with_nothing_to_replay_becomes_live(play, monkeypatch):
    monkeypatch.setattr(watch, "CATCH_UP_SECONDS", 1, raising=False)

    async def scenario(server, nodes):
        server.version = 99
        server.play("end")
        assert await until(lambda: len(server.watched_from) > 1 and nodes.live, 30)
        assert (set(server.watched_from), server.lists) == ({10}, 1)

    play(scenario)


@pytest.mark.parametrize(
    ("version", "steps"),
    [
        pytest.param(5, ["reset"], id="etcd restored"),
        pytest.param(10, [error(504, "Timeout: Too large resource version: 10, current: 5")], id="too large"),
        pytest.param(11, [{"type": "ADDED", "object": {"metadata": 1}}], id="unreadable event"),
        pytest.param(11, ["end"] * 5, id="never catches up"),
    ],
)
def test_a_version_that_leads_nowhere_is_given_up_for_a_list(play, monkeypatch, version, steps):
    monkeypatch.setattr(watch, "_MOST_RESUMPTIONS", 3, raising=False)

    async def scenario(server, nodes):
        server.version, server.names = version, ["z"]
        server.play(*steps)
        assert await until(lambda: nodes.get("z") and nodes.live, 30)
        assert (list(nodes.items[""]), server.watched_from[-1]) == (["z"], version)

    play(scenario)


def test_an_optional_kind_is_empty_and_current_while_it_is_not_served(play, monkeypatch):
    failures, changes = [], []
    monkeypatch.setattr(watch, "UNSERVED_SECONDS", 0.1)
    monkeypatch.setattr(telemetry, "failed", lambda *arguments, **fields: failures.append(arguments))

    async def scenario(server, nodes):
        nodes.listeners.append(lambda old, new: changes.append("added" if new else "gone"))
        assert (nodes.served, nodes.synced, nodes.age, nodes.items) == (False, True, 0, {})
        server.is_served = True
        assert await until(lambda: server.watched_from, 30)
        assert nodes.served
        server.is_served = False
        server.play("reset")
        assert await until(lambda: not nodes.served, 30)
        assert (nodes.live, nodes.items, changes) == (True, {}, ["added", "gone"])
        assert [failure.status for _, failure in failures] == [0]

    play(scenario, is_served=False, optional=True)


@asynccontextmanager
async def relay(sandbox, folder):
    """Yields a kubeconfig, and a switch that cuts every connection made with it."""
    host, _, port = sandbox.api.server.removeprefix("https://").partition(":")
    writers, is_open = [], True

    async def accept(reader, writer):
        writers.append(writer)
        with suppress(OSError):
            if is_open:
                await splice(reader, writer, host, int(port))
        writer.close()

    def switch(*, on):
        nonlocal is_open
        is_open = on
        while writers and not on:
            writers.pop().transport.abort()

    async with await asyncio.start_server(accept, "127.0.0.1", 0) as server:
        config = yaml.safe_load(sandbox.kubeconfig.read_text())
        address = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        config["clusters"][0]["cluster"] |= {"server": address, "tls-server-name": host}
        (folder / "relayed").write_text(yaml.safe_dump(config))
        try:
            yield folder / "relayed", switch
        finally:
            switch(on=False)


def test_on_a_real_api_server_a_watch_resumes_and_lists_again_only_after_a_410(sandbox, tmp_path, monkeypatch):
    def create(name):
        sandbox.api.create(
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": "default"}}
        ).check()

    async def scenario():
        async with relay(sandbox, tmp_path) as (relayed, switch), connect(relayed) as api:
            requests, real_pages, real_apply = [], api.pages, Watch._apply

            async def noted_pages(*arguments, **options):
                async for page in real_pages(*arguments, **options):
                    yield page
                requests.append("list")

            def noted_apply(self, event):
                if event.type == "ERROR":
                    requests.append(json.loads(bytes(event.object))["code"])
                return real_apply(self, event)

            monkeypatch.setattr(api, "pages", noted_pages)
            monkeypatch.setattr(Watch, "_apply", noted_apply)
            async with running(Watch(api, "configmaps", Labelled, namespace="default")) as maps:

                async def miss(*steps):
                    switch(on=False)
                    assert await until(lambda: not maps.live, 30)
                    for step in steps:
                        await asyncio.to_thread(step)
                    switch(on=True)
                    assert await until(lambda: maps.live, 90)

                await miss(lambda: create("replayed"))
                assert maps.get("replayed", "default")
                assert requests == ["list"]

                await miss(lambda: create("listed"), sandbox.compact_etcd, sandbox.restart_api_server)
                assert maps.get("listed", "default")
                assert [request for request in requests if request != 429] == ["list", 410, "list"]

                # A version from the future is what a watcher holds after etcd was restored.
                await miss(lambda: setattr(maps, "_version", "99999999"), lambda: create("restored"))
                assert maps.get("restored", "default")

    asyncio.run(scenario())
