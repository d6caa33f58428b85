"""How large each load is. Every field is an option, and the targets are meant for the defaults."""

import argparse
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any


def size(default: int, least: int, most: int, text: str) -> int:
    return field(default=default, metadata={"range": range(least, most + 1), "help": text})


@dataclass(frozen=True)
class Sizes:
    pods: int = size(250, 20, 2000, "pods whose reviews are captured")
    rounds: int = size(5, 1, 20, "rounds of each load")
    seconds: int = size(3, 1, 30, "the length of a round")
    creations: int = size(300, 3, 2000, "pods for each median of creation")
    large: int = size(10_000, 100, 20_000, "namespaces or projects in a large cluster or policy")
    stack: int = size(500, 1, 2000, "projects in the stack whose grant is changed")
    gogc: int = size(100, 100, 2000, "GOGC for OPA; above Go's default it trades memory for speed")


def add_options(parser: argparse.ArgumentParser, sizes: Any) -> None:
    for each in fields(sizes):
        text, within = f"{each.metadata['help']} ({each.default})", partial(_within, each.metadata["range"])
        parser.add_argument(f"--{each.name}", type=within, default=each.default, metavar="N", help=text)


def _within(allowed: range, text: str) -> int:
    if not text.isdecimal() or int(text) not in allowed:
        raise argparse.ArgumentTypeError(f"it takes a number from {allowed[0]} to {allowed[-1]}")
    return int(text)
