"""The smallest changes of a text that make it say something else.

ruamel.yaml's round trip cannot do this. It writes the whole file anew, so it respaces and rejoins lines that an edit
does not concern, and it drops the comment above a key when the key before is removed. It is also ten times slower.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from migwarden.yamlio.outline import Member, Node, outline
from migwarden.yamlio.spelling import Style, column, is_filled, is_nested, line_start, map_scalars, starts_line

_Added = list[tuple[Any, Any]]
# The collection that holds a node, and the node's member of it.
_Place = tuple[Node, Member]

# An item that keeps fewer of its values, such as one of a loan's five, is a new one in the place of another.
_SAME_ITEM = 1 / 4
_COMMA = re.compile(r"(?:\s|#[^\n]*\n)*(,)[ \t]*")
_REST_OF_LINE = re.compile(r"[ \t]*,?[ \t]*(?:#[^\r\n]*)?(?=\r?\n)")
_COLON = re.compile(r"[ \t]*:(?:[ \t]+[&!]\S+)*")
_GAP_BEFORE_COMMENT = re.compile(r"[\]},]*(  +)#")
_NUMBER_OR_FLAG = re.compile("0|[1-9][0-9]{0,17}|true|false")
_ONLY_COMMENTS = re.compile(r"(?:(?:---)?[ \t]*(?:#[^\r\n]*)?\r?\n)*")
_COMMENT_LINE = re.compile(r"( *)#[^\n]*\n")


def spliced(text: str, old: Any, new: Any) -> str:
    """`text` says `old`. The result is meant to say `new`, which anchors can foil: the caller reads it back."""
    root = outline(text)
    if root is None or not root.members:
        return _first_keys(text, root, new)
    style = Style.of(text, root)
    missing_newline = "" if text.endswith("\n") else style.newline
    splicer = _Splicer(text + missing_newline, style)
    splicer.mapping(root, old, new, None)
    return splicer.result().removesuffix(missing_newline)


def _first_keys(text: str, braces: Node | None, new: Any) -> str:
    """Into a text that holds only comments, or `{}`."""
    style = Style(json=braces is not None, newline="\r\n" if "\r\n" in text else "\n", step=2, inline_leaves=True)
    if braces:
        return text[: braces.content_start] + style.spread(new, "") + text[braces.end :]
    ended = text if not text or text.endswith("\n") else text + style.newline
    # After `null`, or the end of a document, the keys need a new one.
    start = "" if _ONLY_COMMENTS.fullmatch(ended) else f"---{style.newline}"
    return ended + start + style.block_body(new, 0)


class _Splicer:
    def __init__(self, text: str, style: Style) -> None:
        self.text = text
        self.style = style
        self.splices: list[tuple[int, int, str]] = []

    def result(self) -> str:
        parts, position = [], 0
        # The sort is stable, so what is added to an inner block comes before what is added to its parent.
        for start, end, replacement in sorted(self.splices, key=lambda splice: splice[:2]):
            parts += [self.text[position:start], replacement]
            position = max(position, end)
        return "".join(parts) + self.text[position:]

    def put(self, start: int, end: int, replacement: str = "") -> None:
        self.splices.append((start, end, replacement))

    def value(self, parent: Node, member: Member, old: Any, new: Any) -> None:
        node = member.value
        if old == new:
            return
        if node.kind == "mapping" and node.members and isinstance(new, dict):
            self.mapping(node, old, new, (parent, member))
        elif node.kind == "sequence" and node.members and isinstance(new, list):
            self.sequence(node, old, new, (parent, member))
        else:
            self.replace(parent, member, _typed(new) if node.kind == "alias" else new)

    def mapping(self, node: Node, old: Any, new: Any, place: _Place | None) -> None:
        own = {member.key for member in node.members}
        # A value that comes through a merge key is overridden here, not changed at its anchor.
        added = [
            (key, _typed(value) if key in old else value)
            for key, value in new.items()
            if key not in own and (key not in old or old[key] != value)
        ]
        kept = [member for member in node.members if member.key in new or (member.key in ("<<", None) and new)]
        for member in kept:
            if member.key in new:
                self.value(node, member, old[member.key], new[member.key])
        self.members(node, kept, added, new, place)

    def sequence(self, node: Node, old: Any, new: Any, place: _Place) -> None:
        kept = [node.members[index] for index in _continued(_typed(old), _typed(new))]
        for member, item in zip(kept, new, strict=False):
            self.value(node, member, old[member.key], item)
        self.members(node, kept, list(enumerate(new))[len(kept) :], new, place)

    def members(self, node: Node, kept: list[Member], added: _Added, new: Any, place: _Place | None) -> None:
        if len(kept) == len(node.members) and not added:
            return
        if place and not kept and (node.flow or not added or not starts_line(self.text, node.members[0].start)):
            self.replace(*place, new)
        elif node.flow:
            self.flow_members(node, kept, added)
        else:
            self.block_members(node, kept, added)

    def replace(self, parent: Node, member: Member, new: Any) -> None:
        node, text = member.value, self.text
        colon = _COLON.match(text, member.key_end) if parent.kind == "mapping" else None
        if node.is_block and colon:
            self.put(colon.end(), colon.end(), " " + self.style.inline(new))
            for inner in node.members:
                self.remove_lines(inner)
        elif colon and parent.is_block and is_nested(new) and node.kind != "alias" and not node.members:
            self.put(colon.end(), node.end)
            below = self.next_line(node.end)
            self.put(below, below, self.style.block_body(new, column(text, member.start) + self.style.step))
        elif node.content_start == node.end:
            lead = ": " if parent.kind == "mapping" and not colon else " "
            after = colon.end() if colon else max(member.key_end, node.end if parent.kind == "sequence" else 0)
            self.put(after, after, lead + self.style.inline(new))
        elif not isinstance(new, dict | list):
            self.overwrite(node, self.style.scalar(new, node))
        elif parent.flow and starts_line(text, member.start):
            self.overwrite(node, self.style.spread(new, self.indent_of(member)))
        else:
            self.overwrite(node, self.style.inline(new))

    def overwrite(self, node: Node, written: str) -> None:
        self.put(node.content_start, node.end, written)
        # A comment that was lined up with its neighbours stays in its column.
        gap = _GAP_BEFORE_COMMENT.match(self.text, node.end)
        if gap and "\n" not in self.text[node.content_start : node.end] + written:
            growth = len(written) - (node.end - node.content_start)
            self.put(*gap.span(1), " " * max(1, len(gap[1]) - growth))

    def block_members(self, node: Node, kept: list[Member], added: _Added) -> None:
        text, last = self.text, node.members[-1]
        for member in _without(node.members, kept):
            if starts_line(text, member.start):
                self.remove_lines(member)
            else:  # It shares its line with a dash, to which the first that stays moves up.
                self.put(member.start, kept[0].start)
        indent, position = column(text, last.start), self.next_line(last.end)
        while (comment := _COMMENT_LINE.match(text, position)) and len(comment[1]) > indent:
            position = comment.end()
        gap = self.style.newline if len(node.members) > 1 and self.blank_line_above(last) else ""
        # Projects are alike, so a new one looks like the last; the keys within one are not.
        alike = all(member.value.kind != "scalar" for member in node.members) and last.value.kind == "mapping"
        for key, value in added:
            inline = last.value.flow if alike and last.value.members and is_filled(value) else None
            self.put(position, position, gap + self.style.block(key, value, indent, inline=inline))

    def flow_members(self, node: Node, kept: list[Member], added: _Added) -> None:
        text, last = self.text, kept[-1]
        for member in _without(node.members, kept):
            self.remove_from_flow(member, trailing=member.start > last.start)
        trailing_comma = _COMMA.match(text, node.members[-1].end)
        comma, rest = _COMMA.match(text, last.end), _REST_OF_LINE.match(text, last.end)
        if added and rest and starts_line(text, last.start):
            indent = self.indent_of(last)
            lines = (indent + self.style.label(key) + self.style.spread(value, indent) for key, value in added)
            written = f",{self.style.newline}".join(lines) + ("," if trailing_comma else "")
            self.put(last.end, last.end, "" if comma else ",")
            self.put(rest.end(), rest.end(), self.style.newline + written)
            return
        for key, value in added:
            self.put(last.end, last.end, f", {self.style.label(key)}{self.style.inline(value)}")
        if comma and not trailing_comma:
            self.put(*comma.span(1))

    def remove_from_flow(self, member: Member, *, trailing: bool) -> None:
        text, comma = self.text, _COMMA.match(self.text, member.end)
        if comma:
            self.put(comma.start(1), comma.end(1) if trailing else comma.end())
        if starts_line(text, member.start) and _REST_OF_LINE.match(text, member.end):
            self.remove_lines(member)
        else:
            before = text[line_start(text, member.start) : member.start]
            lead = len(before) - len(before.rstrip()) if trailing and before.strip() else 0
            self.put(member.start - lead, member.end)

    def remove_lines(self, member: Member) -> None:
        start, end = line_start(self.text, member.start), self.next_line(member.end)
        # Of the blank lines on both sides of it, one is enough.
        if self.blank_line_above(member) and not self.text[end : self.next_line(end)].strip():
            start = line_start(self.text, start - 1)
        self.put(start, end)

    def blank_line_above(self, member: Member) -> bool:
        start = line_start(self.text, member.start)
        return start > 0 and not self.text[line_start(self.text, start - 1) : start].strip()

    def next_line(self, position: int) -> int:
        return self.text.find("\n", position) + 1 or len(self.text)

    def indent_of(self, member: Member) -> str:
        return self.text[line_start(self.text, member.start) : member.start]


def _continued(old: list[Any], new: list[Any]) -> Iterator[int]:
    """For the first items of `new`, which of `old` each one was, so that comments stay with their items."""
    start = 0
    for position, item in enumerate(new):
        later, candidates = new[position + 1 :], []
        for index in range(start, len(old)):
            candidates.append(index)
            if old[index] == item or old[index] in later:
                break
        if not candidates:
            return
        best = max(candidates, key=lambda index: _likeness(old[index], item))
        if _likeness(old[best], item) < _SAME_ITEM and not any(each in later for each in old[start:]):
            return
        yield best
        start = best + 1


def _likeness(old: Any, new: Any) -> float:
    if old == new:
        return 1
    if isinstance(old, dict) and isinstance(new, dict) and len(old) > 1:
        return sum(new.get(key) == value for key, value in old.items()) / (len(old) + 1)
    return _SAME_ITEM


def _without(members: list[Member], kept: list[Member]) -> list[Member]:
    staying = {member.start for member in kept}
    return [member for member in members if member.start not in staying]


def _typed(value: Any) -> Any:
    """What is written out from an anchor was read as text, numbers and flags too."""
    return map_scalars(
        value, lambda text: json.loads(text) if isinstance(text, str) and _NUMBER_OR_FLAG.fullmatch(text) else text
    )
