"""What `why` prints for people."""

from typing import TYPE_CHECKING

from migwarden.cli.terminal import Cell, say, table
from migwarden.cluster.questions import Answer
from migwarden.gpus.kinds import Kind
from migwarden.reports.why.reasons import TITLES

if TYPE_CHECKING:
    from migwarden.reports.why.causes import Diagnosis

_MOST_NAMED = 5
_CAPS = {
    "gpus": "The namespace's grant",
    "gpuLimit": "Its whole department",
    "perUser": "You, in this namespace",
    "borrow": "Borrowing",
}


def of_diagnosis(diagnosis: "Diagnosis") -> None:
    for number, cause in enumerate(diagnosis.causes):
        more = len(cause.objects) - _MOST_NAMED
        named = ", ".join(cause.objects[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
        if number:
            say()
        say(f"{TITLES[cause.code]}: {named}", "bold")
        if cause.message:
            say(f"  {cause.message}")
        if cause.way_out:
            say(f"  What to do: {cause.way_out}", "green")


def of_room(namespace: str, answer: Answer) -> None:
    say(f"GPUs for {answer.user} in the namespace {namespace}", "bold")
    if not answer.offers:
        say("It has no GPU grant, or the cluster has no GPUs.")
        return
    borrows = any(bound.cap == "borrow" for bound in answer.bounds)
    rows: list[tuple[Cell, ...]] = []
    for offer in answer.offers:
        room = ("no cap" if offer.room is None else offer.room, *[offer.room_to_borrow] * borrows)
        rows.append((offer.resource, *room, offer.supply.free, offer.supply.borrowed, offer.supply.present))
    headers = ("You may add", *["Or borrow"] * borrows, "Free on nodes", "Held by borrowers", "Present")
    table(("Resource", *headers), rows, wraps=0, numbers=len(headers))
    if rows := [(_CAPS[own.cap], Kind(own.resource).short_name, own.used, own.limit) for own in answer.bounds]:
        say()
        table(("Cap", "Profile", "Used", "Limit"), rows, wraps=0, numbers=2)
