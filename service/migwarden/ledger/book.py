"""What the replicas share, in one ConfigMap. It has no times in it, so their clocks need not agree."""

import secrets

import msgspec

from migwarden import names
from migwarden.gpus.holders import Holder
from migwarden.kube.deploys import ConfigMap
from migwarden.render.objects import Object, make

_KEY = "ledger.json"


class Reclaim(msgspec.Struct, frozen=True, omit_defaults=True):
    """Borrowers that have to make room for one waiting pod. It stays while that pod waits, so it happens once."""

    node: str
    # By resource. New borrowers of these are refused. Empty once the reclaim is over.
    kinds: tuple[str, ...] = ()
    # These two by UID.
    victims: tuple[str, ...] = ()
    # Borrowers that were waiting too, and may reach the freed GPUs first.
    rivals: tuple[str, ...] = ()


class Book(msgspec.Struct, rename="camel", omit_defaults=True, forbid_unknown_fields=True):
    # By the UID of the pod or claim.
    reservations: dict[str, Holder] = {}
    # A resourceVersion of pods. A watch that has not reached it may lack a pod whose reservation is gone.
    floor: int = 0
    # The same for ResourceClaims.
    claims_floor: int = 0
    # Set while reservations that were lost may still become pods. Each loss has a value of its own.
    loss: str = ""
    # By the UID of the waiting pod.
    reclaims: dict[str, Reclaim] = {}
    # The ConfigMap's, from its first update on. A copy that is restored from a backup has another.
    uid: str = ""


class _Data(msgspec.Struct):
    keys: dict[str, msgspec.Raw] = msgspec.field(default_factory=dict, name="f:data")


class _Manager(msgspec.Struct):
    manager: str = ""
    fields: _Data = msgspec.field(default_factory=_Data, name="fieldsV1")


_MANAGERS, _BOOK = msgspec.json.Decoder(list[_Manager]), msgspec.json.Decoder(Book)


def after_a_loss() -> Book:
    return Book(loss=secrets.token_hex(8))


def read(stored: ConfigMap) -> Book | None:
    """None if it is damaged. The API server records who wrote a key last, so an edit shows even if it is valid."""
    managers = _MANAGERS.decode(stored.metadata.managed_fields)
    if not any(own.manager == names.FIELD_MANAGER and f"f:{_KEY}" in own.fields.keys for own in managers):
        return None
    try:
        book = _BOOK.decode(stored.data.get(_KEY, ""))
    except msgspec.DecodeError:
        return None
    return book if book.uid in ("", stored.metadata.uid) else None


def config_map(book: Book, replaced: ConfigMap | None) -> Object:
    """The API server takes it only if `replaced` is still the newest."""
    book.uid = replaced.metadata.uid if replaced else ""
    written = make("v1", "ConfigMap", names.LEDGER_CONFIG_MAP, names.NAMESPACE)
    if replaced:
        written["metadata"]["resourceVersion"] = replaced.metadata.resource_version
    return written | {"data": {_KEY: msgspec.json.encode(book).decode()}}
