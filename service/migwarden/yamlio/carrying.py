"""Take an entry's own lines along when it moves to another file, with their comments and spelling."""

import contextlib
from typing import Any

from migwarden.yamlio.edits import Edit, applied, decode
from migwarden.yamlio.outline import Member, outline
from migwarden.yamlio.reading import UnreadableError, read_documents
from migwarden.yamlio.spelling import column, line_start, starts_line

# A section, and a key or index in it.
Place = tuple[str, str | int]


def carried(source: bytes, old: Place, target: bytes, new: Place) -> bytes | None:
    """`target` with the lines that `source` has at `old`, in place of its own at `new`.

    None where they would not mean the same there, as in JSON or with an alias.
    """
    given, (text, mark, encoding) = decode(source)[0], decode(target)
    taken, replaced = _block_member(given, old), _block_member(text, new)
    if taken is None or replaced is None:
        return None
    newline, (start, end) = "\r\n" if "\r\n" in text else "\n", _lines(text, replaced)
    old_indent, indent = " " * column(given, taken.start), " " * column(text, replaced.start)
    lines = (line.removesuffix("\r") for line in given[slice(*_lines(given, taken))].split("\n"))
    written = newline.join(indent + line.removeprefix(old_indent) if line else "" for line in lines)
    result = mark + (text[:start] + written + text[end:]).encode(encoding)
    entry = Edit.model_construct(op="set", path=[*new], value=_data(source)[old[0]][old[1]])
    with contextlib.suppress(UnreadableError):
        if _data(result) == applied(_data(target), [entry]):
            return result
    return None


def _data(content: bytes) -> Any:
    return read_documents(content)[0].value


def _block_member(text: str, place: Place) -> Member | None:
    node, member = outline(text), None
    for step in place:
        member = next((each for each in node.members if each.key == step), None) if node and node.is_block else None
        node = member.value if member else None
    return member if member and starts_line(text, member.start) else None


def _lines(text: str, member: Member) -> tuple[int, int]:
    """Up to the end of its last line, without the line break."""
    rest = text[member.end :].partition("\n")[0].removesuffix("\r")
    return line_start(text, member.start), member.end + len(rest)
