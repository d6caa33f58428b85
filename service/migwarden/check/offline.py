"""The cluster that `check` supposes: the policy's rendered objects, and those among the files."""

from collections import defaultdict
from datetime import UTC, datetime
from typing import Any

import msgspec

from migwarden.admission.facts import Facts, policy_classes
from migwarden.check import device_claims
from migwarden.check.api_types import Typing
from migwarden.check.manifests import Manifest
from migwarden.gpus import claims
from migwarden.gpus.holders import Holder
from migwarden.kube.dra import ClaimTemplate, DeviceClass, TemplateSpec
from migwarden.kube.meta import Identity, Labelled, LabelledMetadata
from migwarden.kube.objects import LivePriorityClass
from migwarden.kube.quotas import LimitRange, Quota
from migwarden.policy.resolver import Resolver
from migwarden.render import classes

_SYSTEM_CLASSES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_SETTINGS = ("Namespace", "Node", "LimitRange", "ResourceQuota", "PriorityClass", "RuntimeClass", "DeviceClass")
KINDS = (*_SETTINGS, *device_claims.KINDS)


class OfflineCluster:
    def __init__(self, resolver: Resolver) -> None:
        self._resolver = resolver
        self._labels: dict[str, dict[str, str]] = {}
        self._quotas: dict[str, dict[str, Quota]] = defaultdict(dict)
        self._limit_ranges: dict[str, dict[str, LimitRange]] = defaultdict(dict)
        self._classes = {
            name: LivePriorityClass(LabelledMetadata(name), value) for name, value in _SYSTEM_CLASSES.items()
        }
        self._classes |= policy_classes(resolver)
        self._facts: dict[str, Facts] = {}
        self.nodes: dict[str, Labelled] = {}
        self.device_classes = {
            name: msgspec.convert(rendered, DeviceClass) for name, rendered in classes.device_classes(resolver).items()
        }
        self._claims: dict[str, dict[str, claims.Stored]] = defaultdict(dict)
        self._templates: dict[str, dict[str, ClaimTemplate]] = defaultdict(dict)
        self.runtime_classes: dict[str, dict[str, Any]] = {}

    def add(self, manifest: Manifest, namespace: str) -> None:
        """An object of one of KINDS. As with `kubectl apply`, it replaces an earlier namesake. Raises FileError."""
        name = manifest.name
        if manifest.kind in device_claims.KINDS:
            self._add_claim(manifest, namespace)
            return
        body = Typing(manifest).convert(manifest.body, f"V1{manifest.kind}", ())
        try:
            match manifest.kind:
                case "Namespace":
                    self._labels[name] = body["metadata"].get("labels", {})
                case "Node":
                    self.nodes[name] = msgspec.convert(body, Labelled)
                case "LimitRange":
                    self._limit_ranges[namespace][name] = _with_defaults(msgspec.convert(body, LimitRange))
                case "ResourceQuota":
                    self._quotas[namespace][name] = msgspec.convert(body, Quota).unused()
                case "DeviceClass":
                    self.device_classes[name] = msgspec.convert(body, DeviceClass)
                case "RuntimeClass":
                    self.runtime_classes[name] = body
                case "PriorityClass" if name not in self._resolver.classes:
                    self._classes[name] = msgspec.convert(body, LivePriorityClass)
        except msgspec.ValidationError as error:
            raise manifest.error((), str(error)) from None

    def _add_claim(self, manifest: Manifest, namespace: str) -> None:
        spec, name = device_claims.spec_of(manifest), manifest.name
        if manifest.kind == "ResourceClaim":
            self._claims[namespace][name] = claims.Stored(spec, Holder(namespace, name, (), is_claim=True))
        else:
            self._templates[namespace][name] = ClaimTemplate(Identity(name), TemplateSpec(spec))

    def knows_labels(self, namespace: str) -> bool:
        return namespace in self._labels

    def facts(self, namespace: str) -> Facts:
        if namespace not in self._facts:
            facts = Facts(
                namespace,
                self._labels.get(namespace, {}),
                list(self._quotas[namespace].values()),
                list(self._limit_ranges[namespace].values()),
                self._classes,
                self.nodes or None,
                datetime.now(UTC),
                self.device_classes,
                claims=self._claims[namespace],
                claim_templates=self._templates[namespace],
            )
            effective = self._resolver.namespace(namespace, facts.labels)
            self._facts[namespace] = facts.once_enforced(effective) if effective and not effective.observe else facts
        return self._facts[namespace]


def _with_defaults(limit_range: LimitRange) -> LimitRange:
    for item in limit_range.spec.limits or ():
        if item.type == "Container":
            item.default = item.max | item.default
            item.default_request = item.min | item.default | item.default_request
    return limit_range
