"""For the tests of caps: GPU pods, and requests in a person's name."""

from migwarden.sandbox.base import is_ready
from tests.builders import SMALL, pod


def gpu_pod(namespace, resource=SMALL, count=1, *, borrows=False, **fields):
    fields |= {"priorityClassName": "gpu-borrowed"} if borrows else {}
    return pod(namespace=namespace, gpus={resource: count} if count else None, **fields)


def open_to_everyone(sandbox):
    """Every user and ServiceAccount may edit every namespace."""
    group = "rbac.authorization.k8s.io"
    binding = {
        "apiVersion": f"{group}/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": "everyone-edits"},
        "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": "edit"},
        "subjects": [{"apiGroup": group, "kind": "Group", "name": "system:authenticated"}],
    }
    sandbox.api.apply(binding).check()
    sandbox.wait_until(
        lambda: As(sandbox, "anybody").create(pod(namespace="default"), dryRun="All").status != 403, "RBAC"
    )


class As:
    def __init__(self, sandbox, user):
        self._api, self._headers = sandbox.api, {"Impersonate-User": user}

    def _path(self, document, name=""):
        return self._api.path(document["kind"], name, document["metadata"]["namespace"])

    def create(self, document, **query):
        return self._api.request("POST", self._path(document), document, self._headers, **query)

    def replace(self, document):
        return self._api.request("PUT", self._path(document, document["metadata"]["name"]), document, self._headers)

    def patch(self, document, patch):
        headers = self._headers | {"Content-Type": "application/merge-patch+json"}
        return self._api.request("PATCH", self._path(document, document["metadata"]["name"]), patch, headers)


def running(sandbox, document):
    """Create it if it is not stored yet, and wait until it runs."""
    if "uid" not in document["metadata"]:
        sandbox.api.create(document).check()
    sandbox.wait_until(
        lambda: is_ready(sandbox.api.get(document).check()), f"{document['metadata']['name']} to run", 90
    )
    return sandbox.api.get(document).check()
