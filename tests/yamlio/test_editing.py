"""An edit changes its own lines, and the file means exactly what was asked."""

import codecs
import copy
import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from migwarden.problems import PolicyError
from migwarden.validation import parse_policy
from migwarden.yamlio.carrying import carried
from migwarden.yamlio.edits import Edit, applied, edited
from migwarden.yamlio.reading import read_documents

REMOVE = object()


def with_edits(content, edits, understood=None):
    understood = understood or read_documents(content)[0].value
    return edited(content, understood, applied(understood, edits))


def edit(text, changes, understood=None):
    edits = [
        Edit(op="remove", path=_path(path)) if value is REMOVE else Edit(path=_path(path), value=value)
        for path, value in changes.items()
    ]
    return with_edits(f"version: 1\n{text}".encode(), edits, understood).decode().removeprefix("version: 1\n")


def _path(path):
    return [int(step) if step.isdigit() else step for step in path.split("/")]


CASES = {
    "a value in braces": ("a: {x: 7,  y: 4} # why\n", {"a/x": 6}, "a: {x: 6,  y: 4} # why\n"),
    "double quotes": ('a: "7"\n', {"a": 6}, 'a: "6"\n'),
    "single quotes": ("a: 'x'\n", {"a": "it's"}, "a: 'it''s'\n"),
    "a bare number sent as text": ("a: 7\n", {"a": "6"}, "a: 6\n"),
    "the same number": ("a: '7'\n", {"a": 7}, "a: '7'\n"),
    "aligned comments": ("a:   9    # x\nb:   100  # y\n", {"a": 10}, "a:   10   # x\nb:   100  # y\n"),
    "text that looks like YAML": ("a: x\n", {"a": "#gpu: {no}\n"}, 'a: "#gpu: {no}\\n"\n'),
    "text that others read as a flag": ("a: x\n", {"a": "no"}, 'a: "no"\n'),
    "after wide characters": ("# é😀\na: [é😀, 1]\n", {"a/1": 2}, "# é😀\na: [é😀, 2]\n"),
    "a folded text": ("a: >\n  long\n  text\n\n# next\nb: 1\n", {"a": "short"}, "a: short\n\n# next\nb: 1\n"),
    "an empty value": ("a: # none yet\nb: 1\n", {"a": 2}, "a: 2 # none yet\nb: 1\n"),
    "a key added in braces": ("a: { x: 1 }\n", {"a/y": 2}, "a: { x: 1, y: 2 }\n"),
    "a key added to empty braces": ("a: {} # none\n", {"a/y": 2}, "a: {y: 2} # none\n"),
    "the first key removed": ("a: {x: 1, y: 2}\n", {"a/x": REMOVE}, "a: {y: 2}\n"),
    "the last key removed": ("a: {x: 1, y: 2}\n", {"a/y": REMOVE}, "a: {x: 1}\n"),
    "the only key removed": ("a: # why\n  x: 1\nb: 2\n", {"a/x": REMOVE}, "a: {} # why\nb: 2\n"),
    "braces over lines": ("a: {\n  x: 1 # x\n}\n", {"a/y": 2}, "a: {\n  x: 1, # x\n  y: 2\n}\n"),
    "a trailing comma": ("a: {\n  x: 1,\n  y: 2,\n}\n", {"a/y": REMOVE}, "a: {\n  x: 1,\n}\n"),
    "a block like its neighbour": (
        "p:\n    a:\n        g: {x: 1}\n        # later\n\n# pools\nq: 1\n",
        {"p/b": {"t": "r", "g": {"x": 2}}},
        "p:\n    a:\n        g: {x: 1}\n        # later\n    b:\n        t: r\n        g: {x: 2}\n\n# pools\nq: 1\n",
    ),
    "a line like its neighbour": ("p:\n  a: {t: r}\n", {"p/b/g/x": 1}, "p:\n  a: {t: r}\n  b: {g: {x: 1}}\n"),
    "a file without braces": ("p:\n  t: r\n", {"p/g/x": 1}, "p:\n  t: r\n  g:\n    x: 1\n"),
    "the first of a section": ("p: {} # soon\n", {"p/a/t": "r"}, "p: # soon\n  a:\n    t: r\n"),
    "a block removed": (
        "p:\n  a:\n    t: r\n\n  b:\n    t: r\n\n  # about c\n  c: {}\n",
        {"p/b": REMOVE},
        "p:\n  a:\n    t: r\n\n  # about c\n  c: {}\n",
    ),
    "an item removed": ("e:\n- n: a # 1\n- n: b # 2\n", {"e/0": REMOVE}, "e:\n- n: b # 2\n"),
    "an item appended": ("e:\n  - n: a\n", {"e/1": {"n": "b", "r": "c"}}, "e:\n  - n: a\n  - n: b\n    r: c\n"),
    "an item removed and another changed": (
        "e:\n- {n: a, r: x, u: 1} # a\n- {n: b, r: y, u: 2} # b\n",
        {"e/1": REMOVE, "e/0/u": 3},
        "e:\n- {n: a, r: x, u: 3} # a\n",
    ),
    "an item removed and another appended": (
        "e:\n- {n: a, r: x} # a\n- {n: b, r: y} # b\n",
        {"e/0": REMOVE, "e/1": {"n": "c", "r": "z"}},
        "e:\n- {n: b, r: y} # b\n- {n: c, r: z}\n",
    ),
    "another item in place of the last": (
        "e:\n- {n: a, r: x} # a\n- {n: b, r: y} # b\n",
        {"e/1": {"n": "c", "r": "z"}},
        "e:\n- {n: a, r: x} # a\n- {n: c, r: z}\n",
    ),
    "a day": ("a: 2030-01-31\n", {"a": "2031-02-28"}, "a: 2031-02-28\n"),
    "the key beside a dash": ("e:\n  - n: a\n    r: b\n", {"e/0/n": REMOVE}, "e:\n  - r: b\n"),
    "no newline at the end": ("a:\n  x: 1", {"a/y": 2}, "a:\n  x: 1\n  y: 2"),
    "an end marker": ("a: 1\n...\n---\n", {"b": 2}, "a: 1\nb: 2\n...\n---\n"),
    "an alias": ("a: &g {x: 1, y: 2}\nb: *g\n", {"b/x": 3}, "a: &g {x: 1, y: 2}\nb: {x: 3, y: 2}\n"),
    "a merged value": ("a: &g {x: 1}\nb:\n  <<: *g\n", {"b/x": 3}, "a: &g {x: 1}\nb:\n  <<: *g\n  x: 3\n"),
    "an anchor with all its users": (
        "a: &g {x: 1}\nb: {<<: *g, x: 2}\n",
        {"a/x": 3},
        "a: &g {x: 3}\nb: {<<: *g, x: 2}\n",
    ),
    "an unused anchor": ("a: &n 1\n", {"a": 2}, "a: &n 2\n"),
}


@pytest.mark.parametrize(("before", "changes", "after"), CASES.values(), ids=CASES)
def test_only_the_edited_text_changes(before, changes, after):
    assert edit(before, changes) == after


@pytest.mark.parametrize(
    ("text", "changes", "reason"),
    [
        ("a: &g {x: 1}\nb: *g\n", {"a/x": 2}, "would also change b.x"),
        ("a: &g {x: 1}\nb: {<<: *g}\n", {"a/y": 2}, "would also change b.y"),
        ("a: {x: &n 1}\nb: *n\n", {"a/x": 2}, "would also change b"),
        ("a: &g {x: 1}\nb: &g {x: 2}\nc: *g\n", {"b": REMOVE}, "would also change c.x"),
        ("a: &g {x: 1}\nb: *g\n", {"a": REMOVE}, "anchor that is still in use"),
        ("a: &g {x: 1}\nb: {<<: *g, y: 1}\n", {"b/x": REMOVE}, "merge key"),
        ("a: 1\n", {"a/b": 1}, 'a has no place for "b"'),
        ("a: [1]\n", {"a/5": 1}, "a has no place for 5"),
        ("a: 1\n", {"a": json.loads("[" * 30 + "]" * 30)}, "nested deeper"),
    ],
)
def test_an_edit_that_would_mean_something_else_is_refused(text, changes, reason):
    with pytest.raises(PolicyError, match=reason):
        edit(text, changes)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_byte_order_mark_and_crlf_survive(encoding):
    def saved(text):
        return codecs.BOM_UTF8.decode().encode(encoding) + text.replace("\n", "\r\n").encode(encoding)

    edits = [Edit(path=["a", "x"], value=2), Edit(path=["a", "z"], value=3), Edit(op="remove", path=["a", "y"])]
    before = saved("version: 1 # é\na:\n  x: 1\n  y: 1\n")
    assert with_edits(before, edits) == saved("version: 1 # é\na:\n  x: 2\n  z: 3\n")


@pytest.mark.parametrize("before", ["", "# soon", "---\r\n# soon\r\n", "null\n", "# soon\n{}\n", "---\n...\n"])
def test_a_file_without_keys_gets_its_first(before):
    wanted = {"projects": {"a": {"tier": "x"}}}
    after = edited(before.encode(), {}, wanted)
    assert [document.value for document in read_documents(after)] == [wanted]
    assert after.decode().startswith(before.removesuffix("{}\n"))
    assert after.count(b"\r") == (after.count(b"\n") if "\r" in before else 0)


@pytest.mark.parametrize(
    ("source", "target", "after"),
    [
        ("p:\n    a: # why\n        x: 1Ki # 1\n", "p:\r\n  a: {}\r\n", "p:\r\n  a: # why\r\n      x: 1Ki # 1\r\n"),
        ("p:\n  a: {x: 1}", '{"p": {"a": {}}}', None),
        ("g: &g 1\np:\n  a: *g\n", "p:\n  a: 1\n", None),
        ("g: &g 1\np:\n  a: *g\n", "g: &g 2\np:\n  a: 1\n", None),
    ],
)
def test_an_entry_takes_its_lines_to_another_file_where_they_mean_the_same(source, target, after):
    assert carried(source.encode(), ("p", "a"), target.encode(), ("p", "a")) == (after and after.encode())


def test_a_scope_sent_back_keeps_the_spelling_of_what_did_not_change():
    text = "cluster:\n  deviceGuard: yes\n  limitRange: {default: {cpu: 0.5, memory: 1024Mi}}\n  ndots: 2\n"
    understood = parse_policy(f"version: 1\n{text}".encode()).policy.as_written()
    assert understood["cluster"]["limitRange"]["default"] == {"cpu": "500m", "memory": "1Gi"}
    assert edit(text, {"cluster": understood["cluster"] | {"ndots": 3}}, understood) == text.replace("2\n", "3\n")


@pytest.mark.parametrize("indent", [2, 4, "\t"])
def test_json_stays_as_its_formatter_would_write_it(indent):
    before = {"version": 1, "projects": {"a": {"gpus": {"gpu": 1}, "tier": "x"}, "b": {}}}
    after = {"version": 1, "projects": {"a": {"gpus": {"gpu": 2}}, "b": {"tier": "y"}, "c": {"gpus": {"gpu": 1}}}}
    result = with_edits(json.dumps(before, indent=indent).encode(), [Edit(path=["projects"], value=after["projects"])])
    assert result.decode() == json.dumps(after, indent=indent)


KEYS = st.sampled_from(["a", "b", "1g.12gb", "x y", "é", "no", "#"])
SCALARS = st.none() | st.integers(0, 99) | st.booleans() | st.text("ab :#-'\"\n{,&*é😀\x85\x00", max_size=6)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4))
WRITERS = {
    "block": lambda data: yaml.safe_dump(data, default_flow_style=False),
    "mixed": lambda data: yaml.safe_dump(data, default_flow_style=None, indent=4),
    "wrapped": lambda data: yaml.safe_dump(data, default_flow_style=True, width=20),
    "crlf": lambda data: yaml.safe_dump(data, line_break="\r\n"),
    "json": lambda data: json.dumps(data, indent=2, ensure_ascii=False).replace("\x85", "\\u0085"),
    "compact json": lambda data: json.dumps(data, ensure_ascii=False).replace("\x85", "\\u0085"),
}


def varied(data, value):
    """Like `value` in places, so that edits land deep inside it."""
    choice = data.draw(st.integers(0, 5))
    if choice == 0 or not isinstance(value, dict | list):
        return data.draw(VALUES) if choice < 3 else value
    if isinstance(value, list):
        kept = [varied(data, item) for item in value if data.draw(st.integers(0, 3))]
        return kept + data.draw(st.lists(VALUES, max_size=1))
    kept = {key: varied(data, item) for key, item in value.items() if data.draw(st.integers(0, 3))}
    return kept | data.draw(st.dictionaries(KEYS, VALUES, max_size=1))


def as_text(content):
    return yaml.load(json.dumps(content, ensure_ascii=False).replace("\x85", "\\u0085"), yaml.CBaseLoader)


@pytest.mark.parametrize("writer", WRITERS)
@given(body=st.dictionaries(KEYS, VALUES, min_size=1), data=st.data())
def test_any_edit_of_any_layout_reads_back_in_another_parser(writer, body, data):
    before = json.loads(json.dumps({"version": 1, "body": body}))
    after = {"version": 1, "body": varied(data, copy.deepcopy(body))}
    result = with_edits(WRITERS[writer](before).encode(), [Edit(path=["body"], value=after["body"])])
    assert as_text((json.loads if "json" in writer else yaml.safe_load)(result)) == as_text(after)
