"""Metadata, in three sizes: a replica holds tens of thousands of objects, and keeps of each only what it reads."""

import msgspec

from migwarden import names


class Part(msgspec.Struct, rename="camel", gc=False):
    """An object or a part of one. Decoding skips the fields that are not declared."""


class OwnerId(Part):
    uid: str = ""


class Owner(OwnerId):
    kind: str = ""
    name: str = ""
    api_version: str = ""

    @property
    def is_job(self) -> bool:
        return (self.api_version, self.kind) == ("batch/v1", "Job")


class Identity(Part):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    deletion_timestamp: str | None = None


class LabelledMetadata(Identity):
    labels: dict[str, str] = {}


class Metadata(LabelledMetadata):
    generate_name: str = ""
    annotations: dict[str, str] = {}
    owner_references: list[Owner] = []
    # Large and seldom needed, so decoded on demand.
    managed_fields: msgspec.Raw = msgspec.Raw(b"[]")

    @property
    def owner(self) -> Owner | None:
        return self.owner_references[0] if self.owner_references else None


class OwnLabels(Part):
    owner: str = msgspec.field(default="", name=names.OWNER_LABEL)
    stage: str = msgspec.field(default="", name=names.STAGE_LABEL)


class OwnAnnotations(Part):
    sync_wave: str = msgspec.field(default="", name=names.SYNC_WAVE_ANNOTATION)
    patch_force: str = msgspec.field(default="", name=names.PATCH_FORCE_ANNOTATION)


class OwnMetadata(Identity):
    """With only the labels and annotations that migwarden sets."""

    labels: OwnLabels | None = None
    annotations: OwnAnnotations | None = None
    owner_references: tuple[OwnerId, ...] = ()


class Labelled(Part):
    """Any object of which only its name and labels matter, such as a Namespace."""

    metadata: LabelledMetadata

    def matches(self, selector: dict[str, str]) -> bool:
        return selector.items() <= self.metadata.labels.items()


class _GivenLabels(Part):
    keys: str = msgspec.field(default="", name=names.LABELS_ANNOTATION)


class _NamespaceMetadata(LabelledMetadata):
    annotations: _GivenLabels | None = None


class Namespace(Labelled):
    metadata: _NamespaceMetadata

    @property
    def given_labels(self) -> set[str]:
        """The keys of those that a policy gave it."""
        return set(filter(None, self.metadata.annotations.keys.split(","))) if self.metadata.annotations else set()
