"""Builders for DRA's objects."""

import itertools

from tests.builders import container, pod

API = "resource.k8s.io/v1"
PROFILE = "device.attributes['gpu.nvidia.com'].profile"
ON_DRA = {"nodeSelector": {"kubernetes.io/hostname": "dra"}}

_numbers = itertools.count()


def selecting(*expressions):
    return [{"cel": {"expression": expression}} for expression in expressions]


def device_class(name, *expressions, resource=None):
    spec = {"selectors": selecting(*expressions)} | ({"extendedResourceName": resource} if resource else {})
    return {"apiVersion": API, "kind": "DeviceClass", "metadata": {"name": name}, "spec": spec}


def request(profile=None, *, of="mig.nvidia.com", where=None, **fields):
    """As in NVIDIA's examples."""
    expression = where or (profile and f"{PROFILE} == '{profile}'")
    return {"deviceClassName": of, **({"selectors": selecting(expression)} if expression else {}), **fields}


def _spec(requests, **more):
    """A list among the requests is one of alternatives."""

    def named(items):
        return [{"name": f"r{index}"} | item for index, item in enumerate(items)]

    written = ({"firstAvailable": named(each)} if isinstance(each, list) else {"exactly": each} for each in requests)
    return {"devices": {"requests": named(written), **more}}


def claim(namespace, *requests, **metadata):
    metadata = {"name": f"claim-{next(_numbers)}", "namespace": namespace} | metadata
    return {"apiVersion": API, "kind": "ResourceClaim", "metadata": metadata, "spec": _spec(requests)}


def template(namespace, *requests, **more):
    return claim(namespace) | {"kind": "ResourceClaimTemplate", "spec": {"spec": _spec(requests, **more)}}


def pod_using(source, **fields):
    """`source` is a claim or a template."""
    key = "resourceClaimName" if source["kind"] == "ResourceClaim" else "resourceClaimTemplateName"
    main = container(resources={"claims": [{"name": "gpu"}]})
    claims = [{"name": "gpu", key: source["metadata"]["name"]}]
    return pod(main, namespace=source["metadata"]["namespace"], resourceClaims=claims, **fields)
