"""Draw a plan in the terminal."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from rich.text import Text

from migwarden.cli import terminal
from migwarden.plan.presented import DrawnNodes, PlanReport, Segment

# Four characters for each of eight slots, which two cards side by side fit into 80 columns with.
_WIDTH = 32
_MOST_GROUPS = 40
_COLOURS = {"1": "cyan", "2": "green", "3": "yellow", "4": "magenta", "7": "blue"}


def show(report: PlanReport, groups: Sequence[DrawnNodes]) -> None:
    for group in groups[:_MOST_GROUPS]:
        _draw(group)
    if len(groups) > _MOST_GROUPS:
        terminal.say(f"... and {sum(len(rest.names) for rest in groups[_MOST_GROUPS:])} more; -o json has them all.\n")
    unplanned = defaultdict(list)
    for node in report.nodes:
        if node.unplanned:
            unplanned[node.unplanned].append(node.name)
    if unplanned:
        terminal.table(["Left as it is", "Because"], [(_some(names), why) for why, names in unplanned.items()])
        terminal.say()
    if report.shortages:
        rows = [(own.namespace, _lacking(own.devices, own.count), own.cause) for own in report.shortages]
        terminal.table(["Namespace", "Short of", "Because"], rows)
        terminal.say()
    changed = [node for node in report.nodes if node.changed]
    stopped = sum(node.running for node in changed)
    terminal.say(f"Nodes that change: {len(changed)} of {len(report.nodes)}. Running pods that stop: {stopped}.")
    terminal.say(f"Left over: {_listed(report.spare) or 'nothing'}.")
    for words in caveats(report):
        terminal.say(words, "yellow")
    if report.fits:
        terminal.say("It fits.", "bold green")


def caveats(report: PlanReport) -> Iterator[str]:
    yield from report.notes
    if report.gap:
        yield f"Time ran out. A better plan might {report.gap}. --time-limit gives it longer."
    if not report.fits:
        yield f"It does not fit. Short: {_listed(report.short)}."
    if report.more_cards:
        places = ((own, f" in {' and '.join(own.pools)}" if own.pools else "") for own in report.more_cards)
        yield f"These further cards would do: {', '.join(f'{own.count} x {own.model}{at}' for own, at in places)}."


def _draw(group: DrawnNodes) -> None:
    state = ("drain and change" if group.busy else "change") if group.changed else "busy" if group.busy else "no change"
    terminal.say(f"{_some(group.names)} ({group.model}): {state}", "bold")
    first = 0
    for cards in group.cards:
        numbers = str(first) if cards.count == 1 else f"{first}-{first + cards.count - 1}"
        first += cards.count
        before = Text.assemble(_bar(cards.today), " -> ") if group.changed else ""
        names = _listed(Counter(own.profile for own in cards.planned if own.profile not in ("", "gpu")))
        terminal.line(Text.assemble(f"{numbers:>5} ", before, _bar(cards.planned), (names and f"  {names}", "dim")))
    terminal.say()


def _bar(segments: Sequence[Segment]) -> Text:
    per_slot, bar = _WIDTH // sum(segment.slots for segment in segments), Text()
    for segment in segments:
        inner = segment.slots * per_slot - 2
        label = segment.profile if len(segment.profile) <= inner else segment.profile.partition(".")[0]
        bar.append(f"[{label:^{inner}}]" if label else "." * (inner + 2), _COLOURS.get(label[:1], ""))
    return bar


def _some(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= 4 else f"{', '.join(names[:3])} and {len(names) - 3} more"


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} x {name}" for name, count in counts.items())


def _lacking(devices: Mapping[str, int], count: int) -> str:
    if sum(devices.values()) == 1:
        return _listed(dict.fromkeys(devices, count))
    return f"{count} x ({_listed(devices)} on one node)"
