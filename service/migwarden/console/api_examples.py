"""An example for each request and answer of the OpenAPI document. It follows the schema, so no route lacks one."""

from typing import Any

_MANIFEST = """\
apiVersion: v1
kind: Pod
metadata: {name: llm}
spec:
  containers:
    - {name: llm, image: registry.example/llm:1, resources: {limits: {nvidia.com/mig-1g.12gb: 1}}}
"""
_GRANT = ["projects", "vision", "gpus", "1g.12gb"]
_PROJECT = {
    "tier": "research",
    "department": "science",
    "gpus": {"slices": 6, "1g.12gb": 2, "2g.24gb": "any"},
    "perUser": {"slices": 4},
    "borrow": {"1g.12gb": 7},
    "workloads": {"interactive": {"defaults": {"runtime": "8h"}, "rules": {"runtime": {"max": "24h"}}}},
}
_TIER = {"priority": 400000, "quota": {"pods": "50"}}
_DEPARTMENT = {"gpuBudget": {"slices": 14, "1g.12gb": 8}, "gpuLimit": {"1g.12gb": 4}}
_LOAN = {"gpus": {"1g.12gb": 1}, "start": "2099-03-01", "until": "2099-03-15", "reason": "A deadline"}
_LOANED = {"received": True, "other": None, **_LOAN, "state": "coming"}
_POLICY = {
    "version": 1,
    "tiers": {"research": _TIER},
    "nodePools": {"h100": {"selector": {"pool": "h100"}, "cards": {"model": "H100-NVL", "nodes": 1, "perNode": 8}}},
    "departments": {"science": _DEPARTMENT},
    "projects": {"vision": _PROJECT},
    "loans": [{"to": "vision", **_LOAN}],
}
_SCHEMAS: dict[str, Any] = {
    "Policy": _POLICY,
    "Cluster": {"contact": "#gpu-help", "gpus": {}},
    "Tier": _TIER,
    "Department": _DEPARTMENT,
    "Project": _PROJECT,
    "Loaned": _LOANED,
    "Edit": {"op": "set", "path": _GRANT, "value": 3},
    "Violation": {
        "code": "kubernetes-quota",
        "message": "exceeded quota: migwarden-project, requested: pods=1, ...",
        "subjects": [],
    },
    "Refusal": {"detail": "Why nothing was done.", "problems": []},
}
# By "Schema.field", or by the field alone. Text for a field that is a list becomes its one item.
_FIELDS: dict[str, Any] = {
    **dict.fromkeys(("namespace", "NamespaceRow.name"), "vision"),
    **dict.fromkeys(("error", "pod", "audit", "impact"), None),
    **dict.fromkeys(("unseen", "only", "notes", "warnings", "unknown", "unreadable", "exceptions"), ()),
    **dict.fromkeys(("problems", "Verdict.violations", "NamespaceReport.unsaved"), ()),
    **dict.fromkeys(("tighter_quotas", "leftovers", "lost_limits", "moves", "conflicts"), ()),
    **dict.fromkeys(("observe", "excluded", "locked", "unsaved", "any", "borrows"), False),
    "path": _GRANT,
    "policy": _POLICY,
    "location": "/srv/gpu-platform/policy.yaml",
    "tier": "research",
    "department": "science",
    "section": "projects",
    "kind": "Deployment",
    "name": "llm",
    "Rung.name": "tier-research",
    "priority": 400000,
    "description": "Funded projects",
    "resource": "nvidia.com/mig-1g.12gb",
    "granted": 2,
    "pending": 0,
    "loaned": 0,
    "may_borrow": 7,
    "person": "user_a",
    "limit": 4,
    "Overview.loans": {"vision": [_LOANED]},
    "budget": 8,
    "present": 14,
    "present_in_departments": {"science": {"nvidia.com/mig-1g.12gb": 14, "slices": 14}},
    "model": "H100-NVL",
    "NodePlan.name": "h100-1",
    "names": "h100-1",
    "NodePlan.cards": [{"3g.47gb": 2}],
    "NodePlan.today": [{"gpu": 1}],
    "DrawnCards.today": [{"profile": "gpu", "slots": 8}],
    "planned": [{"profile": "3g.47gb", "slots": 4}] * 2,
    **dict.fromkeys(("gap", "unplanned"), None),
    **dict.fromkeys(("shortages", "more_cards"), ()),
    "quota": "migwarden-project",
    "key": "quota.pods",
    "value": "50",
    "scope": "tiers.research",
    "Inherited.path": ["quota", "pods"],
    "source": ["tiers", "research", "quota", "pods"],
    "QuotaUse.key": "pods",
    "QuotaUse.used": "12",
    "hard": "50",
    **dict.fromkeys(("file", "files"), "policy.yaml"),
    "PolicyDocument.files": [{"name": "policy.yaml", "department": None}],
    "etag": '"9f86d081884c7d65"',
    "server": "https://kubernetes.example:6443",
    "time": "2027-01-15T09:30:00Z",
    "manifests": _MANIFEST,
    "Verdict.kind": "Pod",
    "Verdict.path": "spec",
    "outcome": "allowed",
    "changes": "priorityClassName=tier-research",
    "Verdict.diff": "--- pod\n+++ pod\n@@ -9,0 +10 @@\n+  priorityClassName: tier-research\n",
    "diff": "--- policy.yaml\n+++ policy.yaml\n@@ -12 +12 @@\n-    gpus: {1g.12gb: 2}\n+    gpus: {1g.12gb: 3}\n",
}
_TYPES: dict[str, Any] = {"string": "text", "integer": 1, "number": 1, "boolean": True, "object": {}}


def added_to(document: dict[str, Any]) -> dict[str, Any]:
    schemas = document["components"]["schemas"]
    for operation in (operation for methods in document["paths"].values() for operation in methods.values()):
        for message in (operation.get("requestBody", {}), *operation["responses"].values()):
            for content in message.get("content", {}).values():
                content["example"] = _example(content["schema"], schemas)
    return document


def _example(schema: dict[str, Any], schemas: dict[str, Any]) -> Any:
    if "$ref" in schema:
        return _example(schemas[schema["$ref"].rpartition("/")[2]], schemas)
    if fields := schema.get("properties"):
        # By its fields, since FastAPI writes some bodies out in place, under the name of their parameter.
        for name, sample in _SCHEMAS.items():
            if schemas[name]["properties"].keys() == fields.keys():
                return sample
        return {key: _of_field(schema.get("title", ""), key, field, schemas) for key, field in fields.items()}
    if "anyOf" in schema:
        return _example(schema["anyOf"][0], schemas)
    if "items" in schema:
        return [_example(schema["items"], schemas)]
    if "enum" in schema or "const" in schema:
        return schema.get("const") or schema["enum"][0]
    allowed = schema.get("type", [])
    return next((sample for kind, sample in _TYPES.items() if kind in allowed), None)


def _of_field(owner: str, key: str, schema: dict[str, Any], schemas: dict[str, Any]) -> Any:
    if "examples" in schema:
        return schema["examples"][0]
    for known in (f"{owner}.{key}", key):
        if known in _FIELDS:
            sample = _FIELDS[known]
            return [sample] if "items" in schema and isinstance(sample, str) else sample
    return _example(schema, schemas)
