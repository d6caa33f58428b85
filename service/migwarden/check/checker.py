"""The verdicts on one manifest: its pods, its claims and its other GPU requests."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import msgspec

from migwarden.admission import people, pod_counts, resource_names
from migwarden.admission.predict import Prediction, predict_template
from migwarden.admission.rules.workload_rules import GpuBound
from migwarden.admission.verdict import would_deny
from migwarden.check import device_claims, offline, pod_search
from migwarden.check.api_types import Typing
from migwarden.check.gaps import Gaps
from migwarden.check.manifests import MAX_BYTES, Manifest, value_at
from migwarden.check.pod_search import LooseRequest
from migwarden.check.verdicts import Verdict
from migwarden.kube import dra, spec_defaults
from migwarden.kube.pod import Pod
from migwarden.kube.validation import rules
from migwarden.kube.validation.pods import of_an_operator
from migwarden.kube.violation import Violation
from migwarden.kube.workloads.fields import Reading
from migwarden.kube.workloads.templates import Template
from migwarden.policy.resolver import Resolver
from migwarden.problems import FileError, KeyPath, Problem, dotted
from migwarden.yamlio import kubectl

# Of the fields in one object that look like GPU requests.
_MOST_HINTS = 20


class Checker:
    def __init__(self, resolver: Resolver, namespace: str, kubernetes: int) -> None:
        self._resolver, self._namespace, self._kubernetes = resolver, namespace, kubernetes
        self.cluster = offline.OfflineCluster(resolver)
        self._gaps = Gaps(resolver, self.cluster, kubernetes)
        # By API group, kind, name and namespace.
        self._objects: dict[tuple[str, str, str, str], Manifest] = {}

    def namespace_of(self, manifest: Manifest) -> str:
        return manifest.text("metadata", "namespace") or self._namespace

    def add(self, manifest: Manifest) -> None:
        """Any object, so that others can refer to it."""
        namespace = "" if manifest.kind.startswith("Cluster") else self.namespace_of(manifest)
        self._objects[manifest.group, manifest.kind, manifest.name, namespace] = manifest
        if (manifest.kind, manifest.name) == ("PriorityClass", "system-node-critical"):
            # Every cluster has it and nobody writes it, so the files hold a cluster's whole list.
            self._gaps.has_all_priority_classes = True

    def _find(self, namespace: str, group: str, kind: str, name: str) -> Manifest | None:
        return self._objects.get((group, kind, name, "" if kind.startswith("Cluster") else namespace))

    def _body_of(self, namespace: str, group: str, kind: str, name: str) -> dict[str, Any] | None:
        found = self._find(namespace, group, kind, name)
        return found.body if found else None

    def verdicts(self, manifest: Manifest) -> Iterator[Verdict]:
        if manifest.is_built_in and manifest.kind in device_claims.KINDS:
            verdict = self._blank(manifest, ("spec",))
            device_claims.judge(manifest, self._resolver, self.cluster.facts(verdict.namespace), verdict)
            yield verdict
        reading = Reading(partial(self._body_of, self.namespace_of(manifest)), _parse)
        found = pod_search.search(manifest, self._resolver.kind_of, reading)
        if not (found.templates or found.requests or found.hints or reading.unknown):
            return
        verdicts = self._of_templates(manifest, found)
        has_unjudged_pods = len(verdicts) < len(found.templates)
        verdicts += (self._of_request(manifest, request) for request in found.requests)
        unknown = [*dict.fromkeys(reading.unknown), *(sentence for _, sentence in found.hints)]
        if has_unjudged_pods and all(verdict.pod for verdict in verdicts):
            unknown.insert(0, "its operator builds pods that were not checked.")
        verdicts = verdicts or [self._blank(manifest, found.hints[0][0] if found.hints else ("spec",))]
        if len(unknown) > _MOST_HINTS:
            unknown[_MOST_HINTS:] = [f"{len(unknown) - _MOST_HINTS} more fields were not checked."]
        verdicts[0].unknown += unknown
        yield from verdicts

    def _blank(self, manifest: Manifest, path: KeyPath) -> Verdict:
        place: Mapping[str, Any] = {"file": manifest.file, "line": manifest.line(path), "path": dotted(path)}
        return Verdict(manifest.kind, manifest.name, self.namespace_of(manifest), **place)

    def _of_templates(self, manifest: Manifest, found: pod_search.Found) -> list[Verdict]:
        """It adds to `found` the GPU requests of any template that cannot be read as a pod."""
        verdicts: dict[Template, Verdict] = {}
        admitted: dict[str, dict[Template, Pod]] = {}
        refused: set[KeyPath] = set()
        strays = set(found.strays)
        for template in found.templates:
            verdict = self._blank(manifest, template.path)
            verdict.namespace = template.namespace or verdict.namespace
            verdict.replicas = 1 if template.count is None else template.count
            try:
                pod = _submitted(manifest, template, verdict)
            except FileError as error:
                if manifest.has_whole_pods:
                    raise
                # Another kind may well hold a pattern or a placeholder here.
                where = verdict.path if template.is_sketch else dotted(error.problem.path)
                verdict.unknown.append(f"it cannot be read as a pod: {where}: {error.problem.message}")
                found.requests += pod_search.requests_in(template, self._resolver.kind_of)
                verdicts[template] = verdict
                continue
            template.is_sketch = template.is_sketch or (not manifest.has_whole_pods and _has_placeholders(pod))
            prediction = self._judge(manifest, template, pod, verdict)
            if template.is_sketch:
                is_silent = not (verdict.violations or verdict.warnings or prediction.in_doubt)
                if is_silent and not pod_search.requests_in(template, self._resolver.kind_of):
                    continue
                verdict.unknown.insert(0, "its operator builds the pod, so only its GPUs were checked.")
            elif template in strays:
                verdict.unknown.append(
                    f"migwarden does not know how {verdict.path} is used, so the number of its pods "
                    "and their workload type are a guess."
                )
            verdicts[template] = verdict
            if verdict.violations or prediction.observed:
                refused.add(template.stage)
            admitted.setdefault(verdict.namespace, {})[template] = prediction.typed
        for namespace, pods in admitted.items():
            pods = {template: pod for template, pod in pods.items() if template.stage not in refused}
            for template, said in pod_counts.added_up(pods, self._resolver, self.cluster.facts(namespace)):
                _tell(verdicts[template], said)
        return list(verdicts.values())

    def _judge(self, manifest: Manifest, template: Template, pod: dict[str, Any], verdict: Verdict) -> Prediction:
        if not template.is_sketch:
            verdict.submitted = msgspec.to_builtins(pod)
        spec_defaults.fill(pod["spec"])
        self._apply_runtime_class(pod["spec"])
        facts = self.cluster.facts(verdict.namespace)
        facts.user = people.SOMEBODY if manifest.has_whole_pods else people.OPERATOR
        try:
            prediction = predict_template(template, pod, self._resolver, facts, self._kubernetes)
        except ValueError as error:
            raise manifest.error((), str(error)) from None
        verdict.violations += prediction.violations
        verdict.warnings += prediction.warnings
        verdict.unknown += (
            f"unless its operator changes the pod, it is refused: {each}" for each in prediction.in_doubt
        )
        self._gaps.note(template, pod, prediction, verdict)
        for slip in resource_names.slips(prediction.typed, self._resolver):
            _tell(verdict, slip)
        if not template.is_sketch:
            verdict.pod, verdict.changes = prediction.pod, prediction.changes
            if verdict.submitted and not manifest.has_whole_pods:
                _validate_operators_pod(verdict.submitted, verdict)
            self._count_claims(template, prediction.typed, verdict)
        return prediction

    def _apply_runtime_class(self, spec: dict[str, Any]) -> None:
        if runtime := self.cluster.runtime_classes.get(spec.get("runtimeClassName", "")):
            scheduling = runtime.get("scheduling", {})
            if overhead := runtime.get("overhead", {}).get("podFixed"):
                spec["overhead"] = overhead
            if selector := scheduling.get("nodeSelector"):
                spec["nodeSelector"] = spec.get("nodeSelector", {}) | selector
            spec["tolerations"] += [
                toleration for toleration in scheduling.get("tolerations", ()) if toleration not in spec["tolerations"]
            ]

    def _count_claims(self, template: Template, pod: Pod, verdict: Verdict) -> None:
        """Each pod gets its own claim from a template."""
        facts = self.cluster.facts(verdict.namespace)
        for own in pod.spec.resource_claims:
            if found := facts.claim_templates.get(own.resource_claim_template_name):
                template.claimed += found.spec.spec.by_class
            elif own.resource_claim_name not in facts.claims:
                kind = "ResourceClaim" if own.resource_claim_name else "ResourceClaimTemplate"
                name = own.resource_claim_name or own.resource_claim_template_name
                verdict.unknown.append(f'the {kind} "{name}" is not among the files, so its devices were not checked.')

    def _of_request(self, manifest: Manifest, request: LooseRequest) -> Verdict:
        verdict = self._blank(manifest, request.path)
        asked = ", ".join(
            f"{amount[:60]} x {resource.removeprefix(dra.RESOURCE_PREFIX)[:253]}"
            for resource, amount in request.amounts.items()
        )
        limits = None
        with suppress(FileError):
            limits = Typing(manifest).convert(request.amounts, "dict[str, quantity]", (*request.path, "limits"))
        if limits is None or not request.is_of_a_pod:
            verdict.unknown = [f"{verdict.path} asks for {asked} outside any pod template, and was not checked."]
            return verdict
        spec = {"containers": [{"name": manifest.name, "resources": {"limits": limits}}]}
        template, facts = Template(request.path, spec, is_sketch=True), self.cluster.facts(verdict.namespace)
        facts.user = people.OPERATOR
        prediction = predict_template(template, template.pod(manifest.name, {}, spec), self._resolver, facts)
        # Workload rules depend on the pod's type and its other containers, which are not known.
        verdict.violations, observed = (
            [violation for violation in violations if not isinstance(violation, GpuBound)]
            for violations in (prediction.violations, prediction.observed)
        )
        verdict.warnings = would_deny("its pods", observed)
        verdict.unknown = [
            f"{verdict.path} asks for {asked} outside any pod template; only grants and GPU quotas were checked."
        ]
        return verdict


def _validate_operators_pod(pod: dict[str, Any], verdict: Verdict) -> None:
    """A built-in workload is validated whole, in kubectl_refusals.py."""
    for slip in rules.LABELS(pod["metadata"].get("labels", {})):
        verdict.violations.append(Violation("kubernetes-invalid", f"a label: {slip.message}."))
    for slip in islice(of_an_operator(pod["spec"]), _MOST_HINTS):
        start = "unless its operator changes the pod, it is invalid: " if slip.is_certain else ""
        doubt = f"{start}{dotted(slip.path)}: {slip.message}."
        verdict.unknown.append(doubt)
        verdict.cluster_knows.append(doubt)


def _tell(verdict: Verdict, said: Violation | str) -> None:
    if isinstance(said, Violation):
        verdict.violations.append(said)
    else:
        verdict.warnings.append(said)


def _has_placeholders(pod: dict[str, Any]) -> bool:
    """Where the rules would take one for a wrong value."""
    containers = (*pod["spec"]["containers"], *pod["spec"].get("initContainers", ()))
    texts = (*pod["metadata"].get("labels", {}).values(), *(container.get("image", "") for container in containers))
    return any(start in text for text in texts for start in ("{{", "$(", "${"))


def _parse(text: str) -> Any:
    documents = list(kubectl.read(text.encode(errors="replace"), MAX_BYTES))
    return documents[0].value if len(documents) == 1 and not isinstance(documents[0], Problem) else None


def _submitted(manifest: Manifest, template: Template, verdict: Verdict) -> dict[str, Any]:
    """The pod as its controller would send it, with the API's types. Raises FileError."""
    typing, complete = Typing(manifest), manifest.has_whole_pods
    metadata = typing.convert(template.metadata or {}, "V1ObjectMeta", (*template.path[:-1], "metadata"))
    spec = {"containers": []} | typing.convert(template.spec, "V1PodSpec", template.path)
    # An operator's own fields may stand among the pod's, but not in a container.
    verdict.warnings += (warning for warning in typing.warnings if "ontainers[" in warning)
    if complete and manifest.kind == "StatefulSet":
        _add_claims(manifest, spec)
    metadata["namespace"] = verdict.namespace
    if complete and manifest.kind == "Pod":
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
    return template.pod(manifest.name, metadata, spec)


def _add_claims(manifest: Manifest, spec: dict[str, Any]) -> None:
    """A StatefulSet's controller gives its first pod a volume for each claim template."""
    written = value_at(manifest.body, "spec", "volumeClaimTemplates") or []
    claims = Typing(manifest).convert(written, "list[V1PersistentVolumeClaim]", ("spec", "volumeClaimTemplates"))
    own = [claim.get("metadata", {}).get("name", "") for claim in claims]
    volumes = [{"name": each, "persistentVolumeClaim": {"claimName": f"{each}-{manifest.name}-0"}} for each in own]
    if volumes:
        spec["volumes"] = volumes + [volume for volume in spec.get("volumes", ()) if volume.get("name") not in own]
