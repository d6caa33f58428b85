"""The cards that have MIG, and where on each its profiles may lie. From NVIDIA's MIG user guide of August 2026."""

import re
from dataclasses import dataclass
from typing import Literal

MOST_SLICES = 7


@dataclass(frozen=True)
class Profile:
    # As NVIDIA spells it, such as 1g.12gb+me.
    name: str
    slices: int
    # The memory slots that it takes, and the slots at which it may start.
    width: int
    starts: tuple[int, ...]
    # Its part of the card's media engines.
    media: Literal["none", "share", "one of each", "all"] = "share"

    def goes_with(self, other: "Profile") -> bool:
        parts = {self.media, other.media}
        return "none" in parts or ("all" not in parts and parts != {"one of each"})


@dataclass(frozen=True, eq=False)
class Card:
    model: str
    # Matches the node label nvidia.com/gpu.product.
    product: str
    slices: int
    slots: int
    profiles: tuple[Profile, ...]


def _of_seven(model: str, product: str, eighth: int, quarter: int, half: int, whole: int) -> Card:
    """The figures are the memory, in GB, of that part of the card."""
    anywhere = tuple(range(7))
    profiles = (
        Profile(f"7g.{whole}gb", 7, 8, (0,)),
        Profile(f"4g.{half}gb", 4, 4, (0,)),
        Profile(f"3g.{half}gb", 3, 4, (0, 4)),
        Profile(f"2g.{quarter}gb", 2, 2, (0, 2, 4)),
        Profile(f"1g.{quarter}gb", 1, 2, (0, 2, 4, 6)),
        Profile(f"1g.{eighth}gb", 1, 1, anywhere),
        Profile(f"1g.{eighth}gb+me", 1, 1, anywhere, "one of each"),
    )
    return Card(model, product, 7, 8, profiles)


def _of_four(model: str, product: str, quarter: int, *variants: str) -> Card:
    media: dict[str, Literal["none", "one of each", "all"]] = {"-me": "none", "+me": "one of each", "+me.all": "all"}
    profiles = tuple(
        Profile(
            f"{size}g.{size * quarter}gb{variant}", size, size, tuple(range(0, 4, size)), media.get(variant, "share")
        )
        for size in (4, 2, 1)
        for variant in ("", *variants)
        # The largest profile has all the media engines anyway.
        if size < 4 or variant not in media
    )
    return Card(model, product, 4, 4, profiles)


CARDS = {
    card.model: card
    for card in (
        _of_four("A30", r"\bA30\b", 6, "+me"),
        _of_seven("A100-40GB", r"\bA[18]00\b.*\b40GB", 5, 10, 20, 40),
        _of_seven("A100-80GB", r"\bA[18]00\b.*\b80GB", 10, 20, 40, 80),
        _of_seven("H100-80GB", r"\bH[18]00\b(?!.*\b(NVL|9[46]GB))", 10, 20, 40, 80),
        _of_seven("H100-NVL", r"\bH[18]00\b.*\b(NVL|94GB)", 12, 24, 47, 94),
        _of_seven("H100-96GB", r"\bH100\b.*\b96GB", 12, 24, 48, 96),
        _of_seven("GH200-96GB", r"\bGH200\b(?!.*\b144G)", 12, 24, 48, 96),
        _of_seven("GH200-144GB", r"\bGH200\b.*\b144G", 18, 36, 72, 144),
        _of_seven("H200", r"\bH200\b", 18, 35, 71, 141),
        _of_seven("B200", r"\bB200\b", 23, 45, 90, 180),
        _of_seven("GB200", r"\bGB200\b", 23, 47, 93, 186),
        _of_seven("B300", r"\bB300\b", 34, 67, 135, 269),
        _of_seven("GB300", r"\bGB300\b", 35, 70, 139, 278),
        _of_four("RTX-PRO-6000", r"\bRTX.PRO.6000\b", 24, "+gfx", "+me.all", "-me"),
    )
}


def named(name: str) -> Card | None:
    """By its model, or by a product name such as NVIDIA-A100-SXM4-80GB."""
    return CARDS.get(name) or next((card for card in CARDS.values() if re.search(card.product, name, re.I)), None)
