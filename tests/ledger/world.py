"""An API server in virtual time, with every fault that the ledger has to outlive."""

import asyncio
import itertools
import selectors
from contextlib import asynccontextmanager

import msgspec

from migwarden import names
from migwarden.cluster.api import ClusterError


class VirtualLoop(asyncio.SelectorEventLoop):
    """Time jumps to the next timer."""

    def __init__(self):
        self.now, loop = 0.0, self

        class Jumping(selectors.SelectSelector):
            def select(self, timeout=None):
                loop.now += timeout
                return []

        super().__init__(Jumping())

    def time(self):
        return self.now


class World:
    def __init__(self, rng):
        self.rng = rng
        # By plural, then by name.
        self.objects = {"pods": {}, "resourceclaims": {}, "configmaps": {}}
        self.history = {plural: [] for plural in self.objects}
        self.version = 0
        self.uids = (f"uid-{number}" for number in itertools.count())
        # The chance of each fault.
        self.trouble = 0.0

    def store(self, plural, manifest, event):
        self.version += 1
        manifest = manifest | {"metadata": manifest["metadata"] | {"resourceVersion": str(self.version)}}
        if event == "DELETED":
            del self.objects[plural][manifest["metadata"]["name"]]
        else:
            self.objects[plural][manifest["metadata"]["name"]] = manifest
        self.history[plural].append((self.version, msgspec.json.encode({"type": event, "object": manifest})))
        return msgspec.json.encode(manifest)

    @property
    def ledger(self):
        return self.objects["configmaps"].get(names.LEDGER_CONFIG_MAP)

    def write_ledger(self, body, manager):
        fields = [{"manager": manager, "fieldsV1": {"f:data": {f"f:{key}": {} for key in body["data"]}}}]
        uid = self.ledger["metadata"]["uid"] if self.ledger else next(self.uids)
        body = body | {"metadata": body["metadata"] | {"uid": uid, "managedFields": fields}}
        return self.store("configmaps", body, "MODIFIED")

    def goes_wrong(self, weight=1):
        return self.rng.random() < self.trouble * weight


class Connection:
    """What one replica sees of the world. It stands in for `Api`."""

    def __init__(self, world):
        self._world = world

    @staticmethod
    def decoded(body, kind):
        return msgspec.json.decode(body, type=kind)

    async def _on_the_wire(self):
        world = self._world
        await asyncio.sleep(world.rng.uniform(0.001, 3 if world.goes_wrong() else 0.02))
        if world.goes_wrong():
            raise ClusterError(0, "The connection was lost.")

    async def _exchange(self, act):
        """The request may be lost, and so may the answer to one that was carried out."""
        await self._on_the_wire()
        answer = act()
        await self._on_the_wire()
        return answer

    def _write(self, body, *, creates):
        stored = self._world.ledger
        if stored is None and not creates:
            raise ClusterError(404, "Not found.")
        if stored and stored["metadata"]["resourceVersion"] != body["metadata"].get("resourceVersion"):
            raise ClusterError(409, "Conflict.")
        return self._world.write_ledger(body, names.FIELD_MANAGER)

    async def send(self, method, target, body):
        assert method == "PUT"
        return await self._exchange(lambda: self._write(body, creates=False))

    async def create(self, collection, body):
        return await self._exchange(lambda: self._write(body, creates=True))

    async def delete(self, target, uid):
        world = self._world
        await self._exchange(
            lambda: (
                world.ledger
                and world.ledger["metadata"]["uid"] == uid
                and world.store("configmaps", world.ledger, "DELETED")
            )
        )

    async def get(self, target, kind):
        *_, plural, name = target.split("/")
        found = await self._exchange(lambda: self._world.objects[plural].get(name))
        return found and self.decoded(msgspec.json.encode(found), kind)

    async def pages(self, collection, query, metadata_only):
        world, plural = self._world, collection.rpartition("/")[2]
        yield await self._exchange(
            lambda: (list(map(msgspec.json.encode, world.objects[plural].values())), str(world.version or 1))
        )

    async def version(self, collection, query):
        return await self._exchange(lambda: str(self._world.version or 1))

    @asynccontextmanager
    async def stream(self, collection, query, silence, metadata_only):
        await self._on_the_wire()
        if self._world.goes_wrong(3):
            raise ClusterError(410, "The version is too old.")
        yield self._events(collection.rpartition("/")[2], int(query["resourceVersion"]), int(query["timeoutSeconds"]))

    async def _events(self, plural, version, seconds):
        world, clock = self._world, asyncio.get_running_loop().time
        history, end = world.history[plural], clock() + seconds
        sent = sum(past <= version for past, _ in history)
        while clock() < end:
            # A watch can lag for longer than a reservation lasts, without a sign.
            await asyncio.sleep(world.rng.choice([2, 10, 100]) if world.goes_wrong(0.1) else 0.1)
            for _, line in history[sent : sent + world.rng.randint(1, 20)]:
                sent += 1
                yield line
