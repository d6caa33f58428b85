"""Read how the GPU Operator's MIG manager is set up."""

from http import HTTPStatus
from typing import Any

import msgspec
import yaml

from migwarden.cluster.api import Api, ClusterError, path
from migwarden.kube.deploys import ConfigMap
from migwarden.kube.meta import Identity, Part
from migwarden.plan.mig_parted import KEY, Manager


class _Named(Part):
    name: str = ""


class _MigManager(Part):
    config: _Named = msgspec.field(default_factory=_Named)


class _Spec(Part):
    mig_manager: _MigManager = msgspec.field(default_factory=_MigManager)


class _Status(Part):
    namespace: str = ""


class _ClusterPolicy(Part):
    metadata: Identity
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


class _File(msgspec.Struct, rename="kebab"):
    mig_configs: dict[str, Any]


async def read(api: Api) -> Manager:
    """What cannot be read has the operator's default. A node whose configuration is then missing gets a warning."""
    manager = Manager()
    try:
        for policy in (await api.list(path("clusterpolicies"), _ClusterPolicy))[0][:1]:
            manager = Manager(policy.status.namespace or manager.namespace, policy.metadata.name)
            name = policy.spec.mig_manager.config.name or "default-mig-parted-config"
            if found := await api.get(path("configmaps", name, manager.namespace), ConfigMap):
                file = msgspec.convert(yaml.safe_load(found.data.get(KEY, "")), _File)
                return Manager(manager.namespace, manager.cluster_policy, file.mig_configs)
    except (yaml.YAMLError, msgspec.ValidationError):
        pass
    except ClusterError as error:
        if error.status not in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
            raise
    return manager
