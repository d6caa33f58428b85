"""Write new values the way their file writes the old ones."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from migwarden.yamlio.outline import Node

# Safe without quotes, between braces too.
_PLAIN = re.compile(r"\w(?:[\w ./+@()-]*[\w.)])?")
_DAY = re.compile(r"[0-9]{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12][0-9]|3[01])")
_NUMBER = re.compile(r"(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")


@dataclass(frozen=True)
class Style:
    json: bool
    newline: str
    step: int
    # Whether the file writes its innermost maps and lists on one line.
    inline_leaves: bool

    @classmethod
    def of(cls, text: str, root: Node) -> "Style":
        nested = (member.value for member in root.members if member.value.kind == "mapping" and member.value.members)
        steps = (
            column(text, node.members[0].start) - column(text, root.members[0].start)
            for node in nested
            if starts_line(text, node.members[0].start)
        )
        inline = (node for node in root.walk() if node.flow and node.members)
        return cls(
            json=root.flow and text[root.members[0].start] == '"',
            newline="\r\n" if "\r\n" in text else "\n",
            step=max(1, next(steps, 2)),
            inline_leaves=any(not starts_line(text, node.members[0].start) for node in inline),
        )

    def scalar(self, value: Any, old: Node | None = None) -> str:
        quote = old.quote if old else ""
        if not isinstance(value, str):
            return quote + json.dumps(value) + quote if value is not None else "null"
        if quote == "'" and value.isprintable():
            return "'" + value.replace("'", "''") + "'"
        replaces_bare_number = old is not None and _NUMBER.fullmatch(value)
        if not quote and (replaces_bare_number or (not self.json and (_DAY.fullmatch(value) or _reads_as_text(value)))):
            return value
        quoted = json.dumps(value, ensure_ascii=False)
        return "".join(char if char.isprintable() or ord(char) > 0xFFFF else f"\\u{ord(char):04x}" for char in quoted)

    def label(self, key: str | int) -> str:
        """What stands before a value between braces or brackets."""
        return f"{self.scalar(key)}: " if isinstance(key, str) else ""

    def inline(self, value: Any) -> str:
        if not isinstance(value, dict | list):
            return self.scalar(value)
        opening, closing = _brackets(value)
        return opening + ", ".join(self.label(key) + self.inline(inner) for key, inner in items(value)) + closing

    def spread(self, value: Any, indent: str) -> str:
        """Between braces, with a member a line, as JSON is usually written."""
        if self._fits_a_line(value):
            return self.inline(value)
        opening, closing = _brackets(value)
        deeper = indent + ("\t" if "\t" in indent else " " * self.step)
        lines = (self.newline + deeper + self.label(key) + self.spread(inner, deeper) for key, inner in items(value))
        return opening + ",".join(lines) + self.newline + indent + closing

    def block(self, key: str | int, value: Any, indent: int, *, inline: bool | None = None) -> str:
        """The lines of one member. `inline` overrides the file's habit with that of the member's neighbour."""
        start = " " * indent + (f"{self.scalar(key)}:" if isinstance(key, str) else "-")
        if not is_filled(value) or (self._fits_a_line(value) if inline is None else inline):
            return f"{start} {self.inline(value)}{self.newline}"
        if isinstance(key, int):
            return f"{start} {self.block_body(value, indent + 2).lstrip()}"
        return start + self.newline + self.block_body(value, indent + self.step)

    def block_body(self, value: Any, indent: int) -> str:
        return "".join(self.block(key, inner, indent) for key, inner in items(value))

    def _fits_a_line(self, value: Any) -> bool:
        return not is_filled(value) or (self.inline_leaves and not is_nested(value))


def items(value: Any) -> Iterator[tuple[Any, Any]]:
    return iter(value.items()) if isinstance(value, dict) else enumerate(value)


def map_scalars(value: Any, convert: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: map_scalars(inner, convert) for key, inner in value.items()}
    return [map_scalars(inner, convert) for inner in value] if isinstance(value, list) else convert(value)


def is_filled(value: Any) -> bool:
    return isinstance(value, dict | list) and bool(value)


def is_nested(value: Any) -> bool:
    return is_filled(value) and any(isinstance(inner, dict) for _, inner in items(value))


def line_start(text: str, position: int) -> int:
    return text.rfind("\n", 0, position) + 1


def column(text: str, position: int) -> int:
    return position - line_start(text, position)


def starts_line(text: str, position: int) -> bool:
    return not text[line_start(text, position) : position].strip()


def _brackets(value: Any) -> tuple[str, str]:
    return ("{", "}") if isinstance(value, dict) else ("[", "]")


def _reads_as_text(value: str) -> bool:
    """Other tools read the file too, and would take a bare `no` or `007` for a flag or a number."""
    if not _PLAIN.fullmatch(value):
        return False
    return bool(yaml.resolver.Resolver().resolve(yaml.ScalarNode, value, (True, False)).endswith(":str"))  # type: ignore[no-untyped-call]
