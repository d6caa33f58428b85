"""Turn rendered Kubernetes objects into Pulumi resources."""

from collections.abc import Sequence
from functools import cache
from typing import Any, TypeVar

import pulumi
import pulumi_kubernetes as kubernetes
from pydantic.alias_generators import to_snake

from migwarden.render.objects import Object

R = TypeVar("R", bound=pulumi.CustomResource)
Resources = Sequence[pulumi.Resource]
After = pulumi.Input[Resources]
Awaited = pulumi.Output[list[pulumi.Resource]]
_argument = cache(to_snake)


class Component(pulumi.ComponentResource):
    """Parents Kubernetes objects, and names them after itself."""

    def __init__(self, kind: str, name: str, opts: pulumi.ResourceOptions | None) -> None:
        super().__init__(f"migwarden:index:{kind}", name, None, opts)
        self._objects: list[tuple[str, pulumi.CustomResource]] = []
        owner = opts.parent if opts and isinstance(opts.parent, Component) else None
        # Pulumi derives aliases from former names itself, but not after a refused rename has left both in the state.
        self._names: list[str] = owner._names if owner else [name, *_former_names(opts)]
        # Up to 0.2.0, Governance itself was the parent of every object.
        self._parents = [self, owner] if owner else [self]

    def _create(self, manifests: list[Object], after: After, **options: Any) -> list[pulumi.CustomResource]:
        created = []
        for manifest in manifests:
            key = manifest["metadata"]["namespace" if manifest["kind"] in ("LimitRange", "ResourceQuota") else "name"]
            created.append(self._resource(_resource_class(manifest), key, manifest, after, **options))
            self._objects.append((key, created[-1]))
        return created

    def _resource(self, kind: type[R], key: str, manifest: Object, after: After, **options: Any) -> R:
        names = [f"{name}-{key}" for name in self._names]
        # The first is what the object is called now.
        aliases = [pulumi.Alias(name=name, parent=parent) for name in names for parent in self._parents][1:]
        opts = pulumi.ResourceOptions(parent=self, depends_on=after, aliases=aliases, **options)
        make: Any = kind
        created: R = make(names[0], opts=opts, **{_argument(field): value for field, value in manifest.items()})
        return created

    def _once_written(self) -> pulumi.Output[Any]:
        """Resolves once its objects are ready, and makes nothing depend on them in the state.

        Pulumi 3.122 to 3.131 damage a state in which something depends on an object whose replacement was cut short.
        """
        return pulumi.Output.all(*(resource.urn.future() for _, resource in self._objects))

    def _all(self, kind: type[R]) -> dict[str, R]:
        """By name, or by namespace for a LimitRange or ResourceQuota."""
        return {key: resource for key, resource in self._objects if isinstance(resource, kind)}


def _former_names(opts: pulumi.ResourceOptions | None) -> list[str]:
    aliases = (opts and opts.aliases) or ()
    # An alias may also be a whole URN, which ends with the name.
    names = (alias.name if isinstance(alias, pulumi.Alias) else alias for alias in aliases)
    return [name.rpartition("::")[2] for name in names if isinstance(name, str)]


def _resource_class(manifest: Object) -> Any:
    """The SDK has a package for each built-in API group, named after the group's first word. It may lack a version."""
    group, _, version = manifest["apiVersion"].rpartition("/")
    package = getattr(kubernetes, group.partition(".")[0] or "core", None)
    module = getattr(package, version, None)
    return getattr(module, manifest["kind"]) if module else kubernetes.apiextensions.CustomResource
