"""Where each key and value of a YAML or JSON text stands."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import yaml

_ANCHOR_AND_TAG = re.compile(r"(?:[&!][^\s,\[\]{}]*\s*)*")
_UP_TO_DASH = re.compile(r"(?:\s|#.*|[&!]\S*)*")


@dataclass(slots=True)
class Node:
    kind: Literal["scalar", "alias", "mapping", "sequence"]
    start: int
    end: int
    # After its anchor and tag, which an edit leaves in place.
    content_start: int
    flow: bool = False
    quote: str = ""
    members: list["Member"] = field(default_factory=list)

    @property
    def is_block(self) -> bool:
        return self.kind in ("mapping", "sequence") and not self.flow

    def walk(self) -> Iterator["Node"]:
        yield self
        for member in self.members:
            yield from member.value.walk()


@dataclass(slots=True)
class Member:
    """A key with its value, or an item of a list with its dash."""

    key: Any
    start: int
    key_end: int
    value: Node

    @property
    def end(self) -> int:
        return max(self.key_end, self.value.end)


def outline(text: str) -> Node | None:
    """The one mapping of a text that has already been read as a policy's file, if it has one."""
    events = yaml.parse(text, yaml.CBaseLoader)
    first = next((event for event in events if isinstance(event, yaml.MappingStartEvent)), None)
    return _node(first, events, text) if first else None


def _node(event: Any, events: Iterator[Any], text: str) -> Node:
    start, end = event.start_mark.index, event.end_mark.index
    if isinstance(event, yaml.AliasEvent):
        return Node("alias", start, end, start)
    decorated = (event.anchor or event.tag) and _ANCHOR_AND_TAG.match(text, start, end)
    content_start = decorated.end() if decorated else start
    if isinstance(event, yaml.ScalarEvent):
        if event.style in ("|", ">"):
            end = start + len(text[start:end].rstrip())
        return Node("scalar", start, end, content_start, quote=event.style if event.style in ("'", '"') else "")

    kind: Any = "mapping" if isinstance(event, yaml.MappingStartEvent) else "sequence"
    node = Node(kind, start, end, content_start, flow=bool(event.flow_style))
    while not isinstance(event := next(events), yaml.CollectionEndEvent):
        first = _node(event, events, text)
        if kind == "mapping":
            key = getattr(event, "value", None)
            node.members.append(Member(key, first.start, first.end, _node(next(events), events, text)))
        elif node.flow:
            node.members.append(Member(len(node.members), first.start, first.start, first))
        else:
            dash = _dash(text, node.members[-1].end if node.members else start)
            node.members.append(Member(len(node.members), dash, dash + 1, first))
    # A block ends, for the parser, where the next one starts: after the comments that introduce that one.
    node.end = event.end_mark.index if node.flow and event.end_mark else node.members[-1].end
    return node


def _dash(text: str, after: int) -> int:
    skipped = _UP_TO_DASH.match(text, after)
    return skipped.end() if skipped else after
