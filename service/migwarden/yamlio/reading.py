"""Read YAML or JSON into plain values that remember their lines, within limits of size and nesting.

It builds on libyaml's events, because a loader would hide duplicate keys and expand aliases without bound.
"""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from migwarden.problems import FileError, Problem

MAX_BYTES = 8 * 2**20
MAX_DEPTH = 100
KEY_IS_NO_TEXT = "a key must be text; is this a template that was not filled in?"

_NULLS = ("", "~", "null", "Null", "NULL")
_STRING_TAG = "tag:yaml.org,2002:str"
_JSON_START = re.compile(rb'(?:\xef\xbb\xbf)?\s*[\[{][\s{]*"')
_ESCAPE = re.compile(rb"(\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\.", re.IGNORECASE)
_SLIPS_OF_TYPING = (
    (re.compile(r" *\t\s*[^\s#]"), "this line is indented with a tab, and YAML allows only spaces; replace the tab"),
    (re.compile(r"[- ]*(?:[^\s#:]+:)?\xa0"), "this line has a no-break space (U+00A0); replace it with a space"),
    (re.compile(r"```"), "this line is a Markdown fence (```); remove it"),
    (re.compile(r"\s*(?://|/\*)"), "this line is a comment of a kind that neither JSON nor YAML has; remove it"),
)
_TOO_DEEP = f"it is nested deeper than the limit of {MAX_DEPTH} levels"


class Mapping(dict[str, Any]):
    """A dict with the line of each key, and the keys that have nothing after them."""

    __slots__ = ("blanks", "lines")

    def __init__(self) -> None:
        self.lines: dict[str, int] = {}
        self.blanks: tuple[str, ...] = ()

    def __copy__(self) -> "Mapping":
        """The default takes ten times as long."""
        copied = Mapping()
        copied.update(self)
        copied.lines, copied.blanks = self.lines, self.blanks
        return copied


class Sequence(list[Any]):
    """A list with the line of each item."""

    __slots__ = ("lines",)

    def __init__(self) -> None:
        self.lines: dict[int, int] = {}


@dataclass
class Document:
    value: Any
    line: int
    duplicates: list[Problem]

    def line_of(self, path: Iterable[str | int]) -> int:
        """The line of the deepest part of `path` that the document has."""
        node, line = self.value, self.line
        for step in path:
            if step not in getattr(node, "lines", ()):
                break
            node, line = node[step], node.lines[step]
        return line


class UnreadableError(FileError):
    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(Problem(message, line=line))


class UnknownAnchorError(UnreadableError):
    """An alias has nothing to stand for."""


def text_or_null(plain: str) -> str | None:
    """Leave an unquoted scalar as it was typed: the model knows whether `007` or `no` is a number, a flag or a name."""
    return None if plain in _NULLS else plain


def read_documents(content: bytes, reader: "Reader | None" = None) -> list[Document]:
    """Every document that is not empty. Files that share a `reader` share its limit. Raises UnreadableError."""
    refuse_larger(content, MAX_BYTES)
    return (reader or Reader(MAX_BYTES)).read(json_as_yaml(content) if _JSON_START.match(content) else content)


def refuse_larger(content: bytes, max_bytes: int) -> None:
    if len(content) > max_bytes:
        raise UnreadableError(f"the file is larger than the limit of {max_bytes // 2**20} MiB")


class Reader:
    """Reads one file, whole or in parts."""

    def __init__(self, max_bytes: int) -> None:
        self.events: Iterator[Any] = iter(())
        self.first_line = 1
        self.max_bytes = max_bytes
        self.size = 0  # of everything read so far, with aliases written out
        self.deepest = 0
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        self.duplicates: list[Problem] = []

    def read(self, content: bytes, first_line: int = 1) -> list[Document]:
        """Raises UnreadableError."""
        self.events, self.first_line = iter(yaml.CBaseLoader(content).get_event, None), first_line
        try:
            return list(self.documents())
        except yaml.MarkedYAMLError as error:
            context = ""
            if error.problem_mark and (slip := _slip_of_typing(content, error.problem_mark.line)):
                raise UnreadableError(slip[0], slip[1] + first_line) from None
            if error.context and error.context_mark:
                context = f" ({error.context} on line {error.context_mark.line + first_line})"
            line = error.problem_mark.line + first_line if error.problem_mark else None
            raise UnreadableError(f"this is not valid YAML: {error.problem}{context}", line) from None
        except yaml.reader.ReaderError as error:
            line = content.count(b"\n", 0, error.position) + first_line
            raise UnreadableError(f"this is not text ({error.reason}); save the file as UTF-8", line) from None

    def line(self, event: Any) -> int:
        return int(event.start_mark.line) + self.first_line

    def documents(self) -> Iterator[Document]:
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                self.anchors, self.duplicates = {}, []
                first = next(self.events)
                value = self.node(first, 0)
                if value is not None:
                    yield Document(value, self.line(first), self.duplicates)

    def scalar(self, event: Any) -> Any:
        return event.value if event.style or event.tag == _STRING_TAG else text_or_null(event.value)

    def node(self, event: Any, depth: int) -> Any:
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self.alias(event, depth)
        size_before = self.size
        if kind is yaml.ScalarEvent:
            self.size += len(event.value) + 1
            value = self.scalar(event)
            height = 0
        elif depth >= MAX_DEPTH:
            raise UnreadableError(_TOO_DEEP, self.line(event))
        else:
            deepest_outside, self.deepest = self.deepest, depth + 1
            self.size += 1
            value = self.mapping(depth + 1) if kind is yaml.MappingStartEvent else self.sequence(depth + 1)
            height, self.deepest = self.deepest - depth, max(self.deepest, deepest_outside)
        if event.anchor:
            self.anchors[event.anchor] = (value, self.size - size_before, height)
        return value

    def alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self.anchors:
            message = f"*{event.anchor} refers to no finished anchor; quote it if it is text"
            raise UnknownAnchorError(message, self.line(event))
        value, size, height = self.anchors[event.anchor]
        self.size += size
        self.deepest = max(self.deepest, depth + height)
        if self.size > self.max_bytes:
            limit = self.max_bytes // 2**20
            raise UnreadableError(f"its aliases make the file larger than the limit of {limit} MiB", self.line(event))
        if self.deepest > MAX_DEPTH:
            raise UnreadableError(_TOO_DEEP, self.line(event))
        return value

    def sequence(self, depth: int) -> Sequence:
        items = Sequence()
        while type(event := next(self.events)) is not yaml.SequenceEndEvent:
            items.lines[len(items)] = self.line(event)
            items.append(self.node(event, depth))
        return items

    def mapping(self, depth: int) -> Mapping:
        mapping = Mapping()
        merged: list[Mapping] = []
        while type(event := next(self.events)) is not yaml.MappingEndEvent:
            key, line = self.node(event, depth), self.line(event)
            if type(event) is yaml.ScalarEvent:
                key = event.value
            elif not isinstance(key, str):
                raise UnreadableError(KEY_IS_NO_TEXT, line)
            size_before = self.size
            value = self.node(next(self.events), depth)
            if key == "<<":
                merged += merged_mappings(value, line)
            elif key in mapping:
                self.duplicates.append(
                    Problem(f'duplicate key "{key}", first set on line {mapping.lines[key]}', line=line)
                )
            else:
                mapping[key], mapping.lines[key] = value, line
                # Only a null without a character is this small, also through an alias.
                if value is None and self.size == size_before + 1:
                    mapping.blanks += (key,)
        for source in merged:
            for key in source:
                if key not in mapping:
                    mapping[key], mapping.lines[key] = source[key], source.lines[key]
                    mapping.blanks += (key,) if key in source.blanks else ()
        return mapping


def decoded(content: bytes) -> str:
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_wide else "utf-8-sig", "replace")


def _slip_of_typing(content: bytes, index: int) -> tuple[str, int] | None:
    """A cause that libyaml does not name, with the index of its line. libyaml may stumble only two lines later."""
    lines = decoded(content).split("\n", index + 1)
    for at in range(min(index, len(lines) - 1), max(index - 3, -1), -1):
        for pattern, message in _SLIPS_OF_TYPING:
            if pattern.match(lines[at].lstrip() if _JSON_START.match(content) else lines[at]):
                return message, at
    return None


def merged_mappings(value: Any, line: int) -> list[Mapping]:
    """What a `<<` stands for."""
    sources = value if isinstance(value, list) else [value]
    if not all(isinstance(source, Mapping) for source in sources):
        raise UnreadableError("<< can only merge mappings", line)
    return sources


def json_as_yaml(content: bytes) -> bytes:
    """JSON writes an emoji as two escapes, which YAML does not have."""
    return _ESCAPE.sub(lambda match: json.loads(b'"%b"' % match[0]).encode() if match[1] else match[0], content)
