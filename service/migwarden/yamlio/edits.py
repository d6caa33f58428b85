"""Apply edits to a policy's bytes, and prove by reading the result that it says what was asked and nothing else."""

import codecs
import json
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, StrictInt

from migwarden.problems import KeyPath, PolicyError, Problem, dotted
from migwarden.yamlio.reading import UnknownAnchorError, UnreadableError, read_documents
from migwarden.yamlio.spelling import items, map_scalars
from migwarden.yamlio.splices import spliced

# The deepest value of a policy, a workload's default label, is 7 levels down.
_MAX_DEPTH = 16
_ENCODINGS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_ABSENT: Any = object()


class Edit(BaseModel):
    """Sets or removes one value. Missing parents are made. Setting the index after a list's last appends."""

    model_config = ConfigDict(extra="forbid")

    op: Literal["set", "remove"] = "set"
    path: list[StrictInt | str] = Field(
        min_length=1, max_length=_MAX_DEPTH, examples=[["projects", "vision", "gpus", "1g.12gb"]]
    )
    value: JsonValue = Field(None, description="For `set`. null unsets what wider scopes set; `remove` inherits it.")


def decode(content: bytes) -> tuple[str, bytes, str]:
    """The text, its byte order mark and its encoding."""
    mark = next((mark for mark in _ENCODINGS if content.startswith(mark)), b"")
    encoding = _ENCODINGS.get(mark, "utf-8")
    return content.removeprefix(mark).decode(encoding), mark, encoding


def applied(data: Any, edits: Iterable[Edit]) -> Any:
    """A copy of the data with the edits. Raises PolicyError for one that cannot be made."""
    for edit in edits:
        path = tuple(edit.path)
        _check_writable([dict.fromkeys(path), edit.value], path, 0)
        if edit.op == "set" and "value" not in edit.model_fields_set:
            raise PolicyError([Problem("`set` needs a value", path)])
        data = _with(data, path, 0, edit.value if edit.op == "set" else _ABSENT)
    return data


def edited(content: bytes, understood: Any, wanted: dict[str, Any]) -> bytes:
    """`understood` is the file as the API shows it. What `wanted` has as it is there keeps the file's spelling."""
    documents = read_documents(content)
    old = documents[0].value if documents else {}
    # What the API leaves out, such as an included file's `version`, is not the caller's to remove.
    unshown = {key: value for key, value in old.items() if key not in understood}
    wanted = _in_old_spelling(unshown | wanted, old, unshown | understood)
    if wanted is old:
        return content
    text, mark, encoding = decode(content)
    result = mark + spliced(text, old, wanted).encode(encoding)
    _prove(result, old, wanted)
    return result


def _check_writable(value: Any, path: KeyPath, depth: int) -> None:
    if depth > _MAX_DEPTH:
        raise PolicyError([Problem(f"the value is nested deeper than the limit of {_MAX_DEPTH} levels", path)])
    if isinstance(value, str) and any("\ud800" <= char <= "\udfff" for char in value):
        raise PolicyError([Problem("this edit holds half of a Unicode surrogate pair, which is not text")])
    if isinstance(value, dict) and "<<" in value:
        raise PolicyError([Problem("<< is YAML's merge key; write one in an editor", path)])
    if isinstance(value, dict | list):
        for key, inner in items(value):
            _check_writable(key, path, depth)
            _check_writable(inner, path, depth + 1)


def _with(holder: Any, path: KeyPath, depth: int, value: Any) -> Any:
    """A copy along `path` only: what an alias shares with other scopes must stay as it is for them."""
    if depth == len(path):
        return value
    step = path[depth]
    if holder is None or holder is _ABSENT:
        if value is _ABSENT:
            return holder
        holder = [] if isinstance(step, int) else {}
    copy: Any
    if isinstance(holder, dict):
        step = str(step)
        copy, inner = dict(holder), holder.get(step, _ABSENT)
    elif isinstance(holder, list) and isinstance(step, int) and 0 <= step <= len(holder):
        copy = [*holder, _ABSENT] if step == len(holder) else list(holder)
        inner = copy[step]
    else:
        raise PolicyError([Problem(f"{dotted(path[:depth])} has no place for {json.dumps(step)}", path)])
    copy[step] = _with(inner, path, depth + 1, value)
    if copy[step] is _ABSENT:
        del copy[step]
    return copy


def _in_old_spelling(wanted: Any, old: Any, understood: Any) -> Any:
    if wanted is old or wanted is understood or _as_read(wanted) in (old, _as_read(understood)):
        return old
    if isinstance(wanted, dict) and isinstance(old, dict) and isinstance(understood, dict):
        return {
            key: _in_old_spelling(value, old[key], understood[key]) if key in old and key in understood else value
            for key, value in ({key: None for key in old if key in wanted} | wanted).items()
        }
    if isinstance(wanted, list) and isinstance(old, list) and isinstance(understood, list):
        spellings = [(_as_read(shown), written) for shown, written in zip(understood, old, strict=True)]
        return [next((written for shown, written in spellings if shown == _as_read(item)), item) for item in wanted]
    return wanted


def _as_read(value: Any) -> Any:
    """The policy's reader leaves every scalar but null as text."""
    return map_scalars(value, lambda scalar: scalar if isinstance(scalar, str | None) else json.dumps(scalar))


def _prove(result: bytes, old: Any, wanted: Any) -> None:
    wanted = _as_read(wanted)
    asked = list(_differences(old, wanted, ()))
    place = asked[0] if asked else ()
    try:
        found = read_documents(result)[0].value
    except UnknownAnchorError:
        message = "this removes a YAML anchor that is still in use; make the change in an editor"
        raise PolicyError([Problem(message, place)]) from None
    except UnreadableError as error:
        raise PolicyError([Problem(f"the file could not be read after this edit: {error}", place)]) from None
    wrong = list(_differences(found, wanted, ()))
    if others := [dotted(path) for path in wrong if path not in asked]:
        named = ", ".join(others[:5]) + (f" and {len(others) - 5} more" if len(others) > 5 else "")
        message = f"through a YAML anchor, this would also change {named}; make the change in an editor"
        raise PolicyError([Problem(message, place)])
    if wrong:
        message = "this comes through a YAML merge key (<<), so it cannot be removed here; set it, or use an editor"
        raise PolicyError([Problem(message, path) for path in wrong])


def _differences(one: Any, other: Any, path: KeyPath) -> Iterator[KeyPath]:
    if one == other:
        return
    if isinstance(one, dict) and isinstance(other, dict):
        for key in one | other:
            yield from _differences(one.get(key, _ABSENT), other.get(key, _ABSENT), (*path, key))
    else:
        yield path
