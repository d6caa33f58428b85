"""For the tests of caps: GPU pods, and requests in a person's name."""

import yaml

from migwarden.sandbox.base import is_ready
from tests.builders import SMALL, pod
from tests.workloads import plain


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


def editor_of(sandbox, namespace, folder, *, person=None, role="edit"):
    """A kubeconfig whose token has only that role, in that one namespace. It may act as `person`, who has the same."""
    group, name = "rbac.authorization.k8s.io", f"{role}-{person or 'account'}"
    account = {"kind": "ServiceAccount", "name": name, "namespace": namespace}
    sandbox.api.apply(plain("v1", "ServiceAccount", name, namespace)).check()

    def bind(kind, to, subject):
        reference = {"apiGroup": group, "kind": "ClusterRole", "name": to}
        home = namespace if kind == "RoleBinding" else None
        sandbox.api.apply(
            plain(f"{group}/v1", kind, f"{name}-{namespace}", home, roleRef=reference, subjects=[subject])
        ).check()

    bind("RoleBinding", role, {"apiGroup": group, "kind": "User", "name": person} if person else account)
    if person:
        rule = {"apiGroups": [""], "resources": ["users"], "verbs": ["impersonate"], "resourceNames": [person]}
        sandbox.api.apply(plain(f"{group}/v1", "ClusterRole", name, rules=[rule])).check()
        bind("ClusterRoleBinding", name, account)
    config = yaml.safe_load(sandbox.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": sandbox.api.token(name, namespace)} | ({"as": person} if person else {})
    config["contexts"][0]["context"]["namespace"] = namespace
    path = folder / f"{name}-{namespace}.kubeconfig"
    path.write_text(yaml.safe_dump(config))
    sandbox.wait_until(
        lambda: not sandbox.kubectl("--kubeconfig", str(path), "get", "pods", check=False).returncode, "RBAC"
    )
    return path
