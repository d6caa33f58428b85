"""Globs, in which only * and ? are special."""

import fnmatch
import re
from collections.abc import Iterable
from functools import lru_cache


def is_glob(text: str) -> bool:
    return "*" in text or "?" in text


def prefix(glob: str) -> str:
    """The text before its first wildcard."""
    return re.split(r"[*?]", glob, maxsplit=1)[0]


@lru_cache(maxsize=1024)
def matcher(globs: tuple[str, ...]) -> re.Pattern[str]:
    """Matches any of the globs. Unlike `regex`, it never backtracks far in Python."""
    return re.compile("|".join(fnmatch.translate(glob.replace("[", "[[]")) for glob in globs) or "(?!)")


def regex(globs: Iterable[str]) -> str:
    """The same in RE2, which CEL uses, as alternatives without anchors."""

    def translate(special: re.Match[str]) -> str:
        return {"*": ".*", "?": "."}.get(special[0], "\\" + special[0])

    return "|".join(re.sub(r"[*?\\.+()|\[\]{}^$]", translate, glob) for glob in globs)
