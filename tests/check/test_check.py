import codecs
import json
from pathlib import Path
from textwrap import indent

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from migwarden.check.report import check
from migwarden.validation import load_policy
from tests.builders import GPU, SMALL, limit_range, pod, quota
from tests.cases import POLICIES

BUSY_POD = Path(__file__).parent / "busy_pod.yaml"
RESOLVER = load_policy(POLICIES["research"]).resolver
CLEAN = """\
apiVersion: v1
kind: Pod
metadata:
  name: trainer
spec:
  containers:
    - name: main
      image: trainer:1
      resources:
        requests: {cpu: 500m, nvidia.com/mig-1g.12gb: "2"}
        limits: {nvidia.com/mig-1g.12gb: "2"}
"""


def report_of(*documents, namespace="vision", **options):
    def content(document):
        if isinstance(document, list):
            document = {"apiVersion": "v1", "kind": "List", "items": document}
        text = json.dumps(document) if isinstance(document, dict) else document
        return text.encode() if isinstance(text, str) else text

    return check([("m.yaml", content(each)) for each in documents], RESOLVER, namespace, **options)


def checked(*documents, **options):
    report = report_of(*documents, **options)
    assert report.unreadable == []
    return report.verdicts


def codes(verdict):
    return [each.code for each in verdict.violations]


def custom(kind, spec, group="example.org"):
    return {"apiVersion": f"{group}/v1", "kind": kind, "metadata": {"name": "it"}, "spec": spec}


def template(**fields):
    return {"spec": pod(**fields)["spec"]}


SAVED_FORMS = {
    "BOM": codecs.BOM_UTF8 + CLEAN.encode(),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "UTF-16": CLEAN.encode("utf-16"),
    "helm": f"Pulled: chart\n---\n# Source: a/empty.yaml\n---\n# Source: a/pod.yaml\n{CLEAN}---\n",
    "numbers": CLEAN.replace('"2"', "2").replace("500m", "0.5"),
    "floats": CLEAN.replace('"2"', "2.0").replace("500m", ".5"),
    "anchors": CLEAN.replace(
        'nvidia.com/mig-1g.12gb: "2"}\n        limits: {nvidia.com/mig-1g.12gb: "2"}',
        "<<: &gpu {nvidia.com/mig-1g.12gb: 2}}\n        limits: *gpu",
    ),
    "nulls": CLEAN + "      env:\n  volumes: ~\n  tolerations: []\nstatus: {}\n",
    "JSON": json.dumps(yaml.safe_load(CLEAN), indent="\t"),
    "List": "apiVersion: v1\nkind: List\nitems:\n-\n" + indent(CLEAN, "  "),
    "PodList": "apiVersion: v1\nkind: PodList\nitems:\n-\n" + indent(CLEAN.split("\n", 2)[2], "  "),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_manifest_reads_the_same_however_it_was_saved(form):
    (clean,), (saved,) = checked(CLEAN), checked(SAVED_FORMS[form])
    assert (saved.allowed, saved.warnings, saved.pod) == (True, [], clean.pod)
    assert saved.pod["spec"]["containers"][0]["resources"]["requests"] == {"cpu": "500m", "memory": "2Gi", SMALL: "2"}


def test_json_objects_in_a_row_keep_their_lines_and_their_escapes():
    notes = {"a": "\U0001f680", "b": "\\ud83d\\ude80"}
    verdicts = checked("\n".join(json.dumps(pod(annotations=notes)) for _ in range(2)))
    assert [each.line for each in verdicts] == [1, 2]
    assert notes.items() <= verdicts[1].pod["metadata"]["annotations"].items()


def places(node, path=()):
    yield path
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield from places(node[key], (*path, key))


def dra(kind="ResourceClaimTemplate", **request):
    spec = {"devices": {"requests": [{"name": "a", "exactly": request}]}}
    return custom(kind, {"spec": spec} if kind.endswith("Template") else spec, "resource.k8s.io")


VARIED = json.dumps(
    [
        yaml.safe_load(BUSY_POD.read_text()),
        custom(
            "StatefulSet",
            {
                "replicas": 2,
                "selector": {"matchLabels": {"a": "b"}},
                "template": template(gpus={SMALL: 1}) | {"metadata": {"labels": {"a": "b"}}},
                "volumeClaimTemplates": [{"metadata": {"name": "a"}}],
            },
            "apps",
        ),
        custom("RayCluster", {"template": template(gpus={GPU: 1}, runtimeClassName="it"), "limits": {GPU: 1}}),
        quota({"pods": 1}, scopeSelector={"matchExpressions": [{"scopeName": "NotTerminating", "operator": "Exists"}]}),
        limit_range(max={"memory": "8Gi"}),
        dra(deviceClassName="gpu.nvidia.com", count=2),
    ]
)


@settings(max_examples=3 * settings().max_examples)
@given(
    st.sampled_from(list(places(json.loads(VARIED)))[1:]),
    st.sampled_from([None, "", "x", -1, [], {}, [None], [{}], {"a": []}]),
)
def test_any_value_anywhere_gives_verdicts_or_an_error_for_people(path, value):
    node = objects = json.loads(VARIED)
    for step in path[:-1]:
        node = node[step]
    node[path[-1]] = value
    report = report_of(objects)
    assert len(report.verdicts) >= 2
    assert all(str(problem).startswith("m.yaml:1: error: ") for problem in report.unreadable)


def test_a_jobs_gpu_pod_is_training_even_inside_a_cronjob():
    job = {"template": template(gpus={GPU: 1}, requests={"memory": "512Mi"}, restartPolicy="Never")}
    verdicts = checked(
        custom("Job", job, "batch"), custom("CronJob", {"schedule": "@daily", "jobTemplate": {"spec": job}}, "batch")
    )
    assert [codes(each) for each in verdicts] == [["workload-min"]] * 2


@pytest.mark.parametrize("kind", ["ResourceClaim", "ResourceClaimTemplate"])
def test_a_claim_is_held_against_the_device_classes(kind):
    claim = dra(kind, deviceClassName="mig.nvidia.com", count=2)
    assert codes(checked(claim)[0]) == ["claim-not-countable"]
    assert codes(
        checked(claim, quota({"mig.nvidia.com.deviceclass.resource.k8s.io/devices": 1}), namespace="kube-system")[0]
    ) == ["kubernetes-quota"]
    (observed,) = checked(claim, namespace="chat")
    assert (observed.allowed, "would deny" in observed.warnings[-1]) == (True, True)


def test_a_claim_for_a_class_of_another_name_is_judged_by_the_class_if_that_is_among_the_files():
    claim = dra("ResourceClaim", deviceClassName="it")
    assert "may have GPUs" in checked(claim)[0].unknown[-1]
    for driver, expected in (("gpu.nvidia.com", ["claim-not-countable"]), ("nic.example", [])):
        spec = {"selectors": [{"cel": {"expression": f"device.driver == '{driver}'"}}]}
        assert codes(checked(claim, custom("DeviceClass", spec, "resource.k8s.io"))[0]) == expected


def test_objects_count_wherever_they_stand_but_only_in_their_namespace():
    none = quota({"pods": 0}, namespace="speech")
    assert [codes(each) for each in checked(pod(namespace="speech"), pod(), none)] == [["kubernetes-quota"], []]
