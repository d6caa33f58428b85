"""Objects as one YAML stream."""

from collections.abc import Iterable
from typing import Any

import yaml

from migwarden.render.objects import Object


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text(dumper: Any, text: str) -> Any:
    # kubectl reads 1e3, -1e3, 0o7 and y as numbers and flags, where PyYAML would see no need for quotes.
    risky = text[:1].isdigit() or text.startswith(("+", "-", ".")) or text in ("y", "Y", "n", "N")
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style="|" if "\n" in text else '"' if risky else None)


_Dumper.add_representer(str, _text)


def as_yaml(objects: Iterable[Object]) -> str:
    return yaml.dump_all(objects, Dumper=_Dumper, sort_keys=False, explicit_start=True, allow_unicode=True, width=2**30)
