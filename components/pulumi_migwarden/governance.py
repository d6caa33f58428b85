"""The component that deploys a whole policy."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import pulumi
import pulumi_kubernetes as kubernetes

from migwarden import names
from migwarden.errors import UserError
from migwarden.policy.resolver import Resolver
from migwarden.render.deploys import Deploy, short_hash
from migwarden.render.objects import Object, Stage
from migwarden.render.stack import outputs, render
from pulumi_migwarden.arguments import GovernanceArgs, read_arguments
from pulumi_migwarden.children import AdmissionService, Holding, PriorityTiers, ProjectQuotas
from pulumi_migwarden.deploy import (
    CLASSES_ANNOTATION,
    RETAINED_ANNOTATION,
    SERVICE_ANNOTATION,
    Live,
    awaiting_answer,
    unless_failed,
)
from pulumi_migwarden.preview import warn_of_lost_limits
from pulumi_migwarden.resources import After, Awaited, Component

# A refused deploy shows this name and little else, so the name says what to do.
CLAIM_ANNOTATION = "migwarden.io/one-governance-per-cluster--rename-it-with-an-alias"


class Governance(Component):
    """PriorityClasses, LimitRanges, ResourceQuotas and the admission service that enforces them, from one policy.

    A cluster has one. Whatever uses an output other than `namespace` waits until the policy is in force.
    """

    namespace: pulumi.Output[str]
    """The service's namespace. It resolves before the service starts, so a pull secret can be made in it."""
    tier_classes: pulumi.Output[dict[str, str]]
    """The name of each tier's PriorityClass, by tier."""
    priority_classes: pulumi.Output[dict[str, int]]
    """The value of every PriorityClass that is deployed, GPU classes included, by name."""
    grants: pulumi.Output[dict[str, dict[str, int]]]
    """Each project's GPU counts by full resource name, inherited ones too. A project without `gpus` is absent.

    `slices` is among the keys where it is set, and `any` shows as the most that fit. Loans are not included.
    """
    per_user: pulumi.Output[dict[str, dict[str, int]]]
    """Each project's `perUser`, in the same form."""
    borrow: pulumi.Output[dict[str, dict[str, int]]]
    """Each project's `borrow`, in the same form."""
    gpu_limits: pulumi.Output[dict[str, dict[str, int]]]
    """Each department's `gpuLimit`, in the same form."""
    loans: pulumi.Output[list[dict[str, Any]]]
    """Every loan, whether it runs or not: `to`, `from`, `gpus`, `start`, `until` and `reason`. What is unset is ""."""
    runtimes: pulumi.Output[dict[str, dict[str, int]]]
    """By project and workload type, the seconds after which a GPU pod that sets no deadline is stopped."""
    mig_parted_config: pulumi.Output[str]
    """For a policy with `cards`, the MIG manager's config.yaml, as `migwarden plan` makes it. Otherwise ""."""
    mig_parted_labels: pulumi.Output[dict[str, str]]
    """By node (POOL-1, POOL-2 and so on), its label nvidia.com/mig.config."""
    policy_digest: pulumi.Output[str]
    """The hash that names the policy in the service's log and metrics."""

    def __init__(self, name: str, args: GovernanceArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        try:
            loaded, options, image = read_arguments(args)
            stages = render(loaded.resolver, options)
        except UserError as error:
            raise pulumi.RunError(str(error)) from None
        super().__init__("Governance", name, opts)
        for warning in loaded.warnings:
            pulumi.log.warn(str(warning), self)

        namespace = self._create([self._claim(manifest) for manifest in stages[Stage.NAMESPACE]], [])
        (policy, own_class, *rbac), (*configurations, last) = stages[Stage.FOUNDATION], stages[Stage.REGISTRATIONS]
        resolver, child = loaded.resolver, pulumi.ResourceOptions(parent=self)

        # An empty ConfigMap with patches, so that it can be read first, and is updated in place.
        [config_map] = self._create([{key: policy[key] for key in ("apiVersion", "kind", "metadata")}], namespace)
        live = Live.read(f"{name}-live", config_map, child)
        live.check_hand_over(options.managed_by)
        warn_of_lost_limits(resolver, live, self)
        deploy = pulumi.Output.from_input(image).apply(
            lambda known: live.identified(Deploy.of(resolver, replace(options, image=known)))
        )
        began = self._begin(live, deploy, image, config_map, rbac, stages[Stage.SERVICE])

        # These have no annotation in the class, because each one there is an output in other languages.
        self.priority_tiers = PriorityTiers(name, own_class, namespace, child)
        before_service = [began, *self.priority_tiers.of_service]
        self.admission_service = AdmissionService(name, rbac, stages[Stage.SERVICE], before_service, child)

        holding = Holding(live.missing, opts.retain_on_delete if opts else None)
        priorities = short_hash([(own.name, own.value, own.preemption_policy) for own in resolver.classes.values()])
        notes = {CLASSES_ANNOTATION: priorities, RETAINED_ANNOTATION: str(bool(holding.retain_on_delete)).lower()}
        is_loaded = self._name_policy(deploy, policy, notes, began)
        classes = [manifest for manifest in stages[Stage.PROJECTS] if manifest["kind"] == "PriorityClass"]
        may_change = not live.is_finished or live.annotations.get(CLASSES_ANNOTATION) != priorities
        self.priority_tiers.add_others(classes, is_loaded, holding, may_change=may_change)
        # Not after the quotas, so that none of those can keep the webhooks from coming back after the emergency stop.
        webhooks = self._create(configurations, is_loaded.apply(lambda named: [*named, self.admission_service]))
        self.project_quotas = ProjectQuotas(name, stages[Stage.PROJECTS][len(classes) :], is_loaded, holding, child)
        written = pulumi.Output.all(self.priority_tiers._once_written(), self.project_quotas._once_written())
        is_enforced = self._finish(deploy, last, written.apply(lambda _: webhooks))

        results = {
            key: _after(is_enforced, value) for key, value in (outputs(resolver) | self._planned(resolver)).items()
        }
        results["namespace"] = _after(pulumi.Output.from_input([*namespace]), names.NAMESPACE)
        for key, result in results.items():
            setattr(self, key, result)
        self.register_outputs(results)

    def _planned(self, resolver: Resolver) -> dict[str, Any]:
        if not resolver.has_cards:
            return {"mig_parted_config": "", "mig_parted_labels": {}}
        from migwarden.plan import mig_parted, planner, presented

        plan = planner.offline(resolver, datetime.now(UTC))
        if short := presented.report(plan).short:
            pulumi.log.warn(f"The cards cannot serve every grant of {', '.join(short)}. See `migwarden plan`.", self)
        parted = mig_parted.of(plan, mig_parted.Manager())
        return {"mig_parted_config": parted.config, "mig_parted_labels": parted.labels}

    def _begin(
        self,
        live: Live,
        deploy: pulumi.Output[Deploy],
        image: pulumi.Input[str],
        config_map: pulumi.Resource,
        rbac: list[Object],
        workload: list[Object],
    ) -> pulumi.Resource:
        """Record what the service's objects are to be, and mark them with that.

        So after an interrupted change to them, a rollback writes them again, although the state takes it for done.
        """
        earlier, permissions = live.annotations.get(SERVICE_ANNOTATION, ""), short_hash(rbac)
        mark = deploy.apply(lambda own: live.kept_or_new(earlier, short_hash(own.version, own.options, permissions)))
        for manifest in (*rbac, *workload):
            manifest["metadata"]["annotations"][SERVICE_ANNOTATION] = mark
            if manifest["kind"] == "Deployment":
                template = manifest["spec"]["template"]
                template["spec"]["containers"][0]["image"] = image
                template["metadata"]["annotations"][names.RELEASE_ANNOTATION] = deploy.apply(lambda own: own.release)
        return self._patch("service", {SERVICE_ANNOTATION: mark}, [config_map])

    def _name_policy(
        self, deploy: pulumi.Output[Deploy], policy: Object, notes: Object, began: pulumi.Resource
    ) -> Awaited:
        """Ready once the replicas have loaded it."""
        data = deploy.apply(lambda own: dict(vars(own)))
        annotations = notes | awaiting_answer(deploy)
        named = self._patch("policy", annotations, [began], data=data, binaryData=policy["binaryData"])
        return unless_failed(deploy, named, named.metadata.annotations)

    def _finish(self, deploy: pulumi.Output[Deploy], last: Object, after: After) -> Awaited:
        """Ready once the replicas enforce the policy."""
        # Under a fixed name, it takes one step to update.
        last["metadata"]["name"] = names.DEPLOY_CONFIG_MAP
        last["metadata"]["labels"][names.DEPLOY_LABEL] = deploy.apply(lambda own: own.id)
        last["metadata"]["annotations"] |= awaiting_answer(deploy)
        done = self._resource(kubernetes.core.v1.ConfigMap, names.DEPLOY_CONFIG_MAP, last, after)
        return unless_failed(deploy, done, done.metadata.annotations)

    def _patch(self, key: str, annotations: Object, after: After, **body: Any) -> kubernetes.core.v1.ConfigMapPatch:
        annotations = annotations | {names.PATCH_FORCE_ANNOTATION: "true"}
        metadata = {"name": names.POLICY_CONFIG_MAP, "namespace": names.NAMESPACE, "annotations": annotations}
        return self._resource(kubernetes.core.v1.ConfigMapPatch, key, {"metadata": metadata, **body}, after)

    def _claim(self, namespace: Object) -> Object:
        """Make a second component, or this one renamed without an alias, fail on its first object.

        A provider that adopts what exists would otherwise take over each object under its new name, and then delete it
        under the old one. Each Pulumi resource is a field manager of its own, so an unforced apply conflicts here.
        """
        annotations = namespace["metadata"]["annotations"]
        del annotations[names.PATCH_FORCE_ANNOTATION]
        # Bare of its dependency, which would make the namespace wait for all the other objects.
        annotations[CLAIM_ANNOTATION] = pulumi.Output.all(self.urn.future())[0]
        return namespace


def _after(resources: Awaited, value: Any) -> pulumi.Output[Any]:
    # Unlike an id, a URN is known in a preview, and so the value is too.
    urns: pulumi.Output[Any] = resources.apply(lambda ready: pulumi.Output.from_input([own.urn for own in ready]))
    return urns.apply(lambda _: value)
