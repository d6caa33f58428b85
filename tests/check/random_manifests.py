"""Seeded manifests of every built-in workload kind: sound, against the policy, or damaged at a random place."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import yaml

from migwarden import names, schema_files

PARTS = yaml.safe_load(Path(__file__).with_name("pod_parts.yaml").read_bytes())
DEFINITIONS = json.loads(schema_files.read(names.NEWEST_KUBERNETES))["$defs"]
API_VERSIONS = {
    **dict.fromkeys(("Pod", "ReplicationController"), "v1"),
    **dict.fromkeys(("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"), "apps/v1"),
    **dict.fromkeys(("Job", "CronJob"), "batch/v1"),
}
ODD_VALUES = [
    *(None, True, 0, 1, -1, 2, 101, 1.5, 8000, 70000, 2**31, [], {}, [None], [{}], ["a"], {"a": "b"}),
    *(
        "",
        " ",
        "a",
        "0",
        "1",
        "8000",
        "true",
        "A_b",
        "a b",
        "-a",
        "a.b",
        "a/b",
        "/a",
        "../a",
        "é",
        "x" * 64,
        "50%",
        "1GB",
    ),
]
# Written without quotes, whatever the spelling.
PLAIN_SCALARS = [
    "yes",
    "on",
    "No",
    "y",
    "0755",
    "0o17",
    "0x1F",
    "08",
    "1e3",
    "1_000",
    "2.0",
    "1.10",
    "~",
    "12:30",
    "2030-01-01",
]
_VERBATIM = re.compile(r"""(["']?)VERBATIM(\d+)X\1""")


@dataclass(frozen=True)
class Sample:
    text: str
    encoding: str
    # What was done to it, for the message of a failure.
    history: str

    @property
    def content(self):
        return self.text.encode(self.encoding)


def _some(rng, name, most):
    chosen = rng.sample(PARTS[name], rng.randint(0, min(most, len(PARTS[name]))))
    return {key: value for part in chosen for key, value in part.items()}


def sound(rng):
    kind = rng.choice(list(API_VERSIONS))
    main = {"name": "main", "image": "example.com/model:1"} | _some(rng, "container", 4)
    if rng.random() < 0.1:
        main |= rng.choice(PARTS["against the policy"])
    spec = {"containers": [main, *([{"name": "logs", "image": "logs:1"}] * rng.randint(0, 1))]} | _some(rng, "pod", 2)
    for index, source in enumerate(rng.sample(PARTS["volume"], rng.randint(0, 2))):
        spec.setdefault("volumes", []).append({"name": f"data-{index}", **source})
        mount = {"name": f"data-{index}", "mountPath": f"/data/{index}"}
        main.setdefault("volumeMounts", []).append(mount | rng.choice([{}, {"subPath": "a", "readOnly": True}]))
    metadata = {"labels": {"app": "model"}} | rng.choice([{}, {"annotations": {"example.com/owner": "user_a"}}])
    if kind in ("Job", "CronJob"):
        template = {"metadata": metadata, "spec": spec | {"restartPolicy": rng.choice(["Never", "OnFailure"])}}
        spec = {"template": template} | _some(rng, "Job", 2)
        spec = rng.choice(PARTS[kind]) | {"jobTemplate": {"spec": spec}} if kind == "CronJob" else spec
    elif kind != "Pod":
        selector = {} if kind == "ReplicationController" else {"selector": {"matchLabels": {"app": "model"}}}
        spec = selector | {"template": {"metadata": metadata, "spec": spec}} | _some(rng, kind, 2)
    made = {"apiVersion": API_VERSIONS[kind], "kind": kind, "metadata": {"name": "model"} | metadata, "spec": spec}
    return json.loads(json.dumps(made))


def _slots(node, around=None):
    """Each value's holder and key, with the mapping around that holder."""
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key, around
        if isinstance(node[key], dict | list):
            yield from _slots(node[key], node if isinstance(node, dict) else around)


def _misspelt(rng, word):
    at = rng.randrange(len(word) or 1)
    return rng.choice(
        [word[:at] + word[at + 1 :], f"{word}s", word.swapcase()[:1] + word[1:], word.lower(), word.upper()]
    )


def _damage(rng, document, verbatim):
    """It knows no field of Kubernetes, so it also does what nobody has thought of."""

    def as_is(text):
        verbatim.append(text)
        return f"VERBATIM{len(verbatim) - 1}X"

    slots = list(_slots(document))
    holder, key, around = rng.choice(slots)
    value, donor = holder[key], rng.choice(slots)
    how = rng.choice(
        ["remove", "odd value", "odd value", "plain scalar", "borrowed value", "nudge", "nudge", "repeat"]
        + ["misspell", "outdent", "merge"] * isinstance(holder, dict)
    )
    if how == "remove":
        del holder[key]
    elif how == "odd value":
        holder[key] = json.loads(json.dumps(rng.choice(ODD_VALUES)))
    elif how == "plain scalar":
        holder[key] = as_is(rng.choice(PLAIN_SCALARS))
    elif how == "borrowed value":
        alike = [other[at] for other, at, _ in slots if type(other[at]) is type(value)]
        holder[key] = json.loads(json.dumps(rng.choice(alike)))
    elif how == "nudge" and isinstance(value, str):
        holder[key] = rng.choice([_misspelt(rng, value), *(text for text in ODD_VALUES if isinstance(text, str))])
    elif how == "nudge" and isinstance(value, int):
        holder[key] = (
            not value if isinstance(value, bool) else rng.choice([0, -value, value + 1, value * 100, str(value)])
        )
    elif how == "nudge":
        holder[key] = type(value)()
    elif how == "repeat" and isinstance(holder, list):
        holder.append(json.loads(json.dumps(value)))
    elif how == "repeat":
        holder[as_is(json.dumps(key))] = json.loads(json.dumps(rng.choice([value, donor[0][donor[1]]])))
    elif how == "misspell":
        holder[_misspelt(rng, key)] = holder.pop(key)
    elif how == "outdent":
        (holder if around is None else around)[key] = holder.pop(key)
    else:
        merged = {as_is("<<"): {key: json.loads(json.dumps(rng.choice([*ODD_VALUES, *[value] * 10])))}}
        entries = rng.choice([merged | holder, holder | merged])
        holder.clear()
        holder.update(entries)
    return f"{how} at {key}"


def _described(described):
    return DEFINITIONS[described["$ref"].rpartition("/")[2]] if "$ref" in described else described


def _models(node, described):
    """Each mapping that the schema has fields for, with those."""
    described = _described(described)
    if isinstance(node, list):
        for item in node:
            yield from _models(item, described["items"])
    elif fields := described.get("properties"):
        yield node, fields
        for key in node:
            yield from _models(node[key], fields[key])


def _invented(rng, described):
    described = _described(described)
    types = str(described.get("type", ["string", "integer"]))
    if fields := described.get("properties"):
        keys = [key for key in fields if key in described.get("required", ()) or rng.random() < 1 / len(fields)]
        return {key: _invented(rng, fields[key]) for key in keys}
    if "items" in described:
        return [_invented(rng, described["items"])]
    if "additionalProperties" in described:
        return {rng.choice(["a", "cpu", "a b"]): _invented(rng, described["additionalProperties"])}
    values = {"boolean": [True, False], "integer": [-1, 0, 1, 2, 100], "string": ["", "a", "a", "A_b", "1", "/a"]}
    return rng.choice([value for name, some in values.items() if name in types for value in some] or [{}])


def _add_any_field(rng, document):
    """One of all that Kubernetes has, with a value of the right type."""
    group = document["apiVersion"].rpartition("/")[0] or "core"
    node, fields = rng.choice(list(_models(document, DEFINITIONS[f"io.k8s.api.{group}.v1.{document['kind']}"])))
    key = rng.choice(list(fields))
    node[key] = _invented(rng, fields[key])
    return f"invented {key}"


SPELLINGS = {
    "block": lambda it: yaml.safe_dump(it, sort_keys=False, allow_unicode=True),
    "flow": lambda it: "---\n" + yaml.safe_dump(it, sort_keys=False, default_flow_style=True),
    "Windows": lambda it: ("# Saved by hand\n" + yaml.safe_dump(it, sort_keys=False, indent=4)).replace("\n", "\r\n"),
    "JSON": lambda it: json.dumps(it, indent="\t"),
    "List": lambda it: yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": [it]}, sort_keys=False),
}


def sample(rng):
    document, verbatim = sound(rng), []
    if rng.random() < 0.25:
        history = [_add_any_field(rng, document)]
    else:
        history = [_damage(rng, document, verbatim) for _ in range(rng.choice([0, 1, 1, 1, 1, 2]))]
    if rng.random() < 0.03:
        document["apiVersion"] = rng.choice(["v1", "apps/v1", "batch/v1", "batch/v1beta1", "extensions/v1beta1"])
    spelling = rng.choice(list(SPELLINGS))
    text = _VERBATIM.sub(lambda match: verbatim[int(match[2])], SPELLINGS[spelling](document))
    return Sample(text, rng.choice(["utf-8"] * 6 + ["utf-8-sig", "utf-16"]), ", ".join([spelling, *history]))
