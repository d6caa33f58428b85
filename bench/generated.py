"""Policies and manifests of any size."""

import yaml

from bench import cluster, workload

_DEPARTMENTS = 20


def project(number: int) -> str:
    return f"team-{number:05}"


def policy(projects: int, *, first_grant: int = 1) -> str:
    """bench/policy.yaml with this many projects in place of its own, each with a grant and a quota."""
    document = yaml.safe_load(cluster.POLICY.read_bytes())
    document["departments"] = {f"unit-{number}": {"contact": f"#unit-{number}"} for number in range(_DEPARTMENTS)}
    document["projects"] = {
        project(number): {
            "tier": "research" if number % 4 else "serving",
            "department": f"unit-{number % _DEPARTMENTS}",
            "gpus": {"1g.12gb": 1 + number % 7 if number else first_grant},
            "quota": {"pods": 20 + number % 50},
        }
        for number in range(projects)
    }
    return yaml.dump(document, Dumper=yaml.CSafeDumper, sort_keys=False)


def deployments(projects: int) -> str:
    """A GPU Deployment in each project. One in ten asks for a profile that it is not granted."""

    def deployment(number: int) -> dict[str, object]:
        resource = workload.SLICE if number % 10 else workload.UNGRANTED
        container = {"name": "main", "image": f"example.com/model:{number}", "resources": {"limits": {resource: 1}}}
        template = {"metadata": {"labels": {"app": "model"}}, "spec": {"containers": [container]}}
        return {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": "model", "namespace": project(number)},
            "spec": {"selector": {"matchLabels": {"app": "model"}}, "template": template},
        }

    return yaml.dump_all(map(deployment, range(projects)), Dumper=yaml.CSafeDumper)
