"""What a denial at a cap says besides the figures: who holds what, and what would work instead."""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from migwarden import globs, names
from migwarden.admission import caps
from migwarden.admission.caps import Cap
from migwarden.admission.review import Context, Review
from migwarden.gpus import amounts, holders
from migwarden.gpus.holders import Holder
from migwarden.gpus.kinds import Kind
from migwarden.policy import loans, values, workloads

_MOST_NAMED = 5


def who_holds(context: Context, asker: Holder, cap: Cap, key: Kind) -> str:
    """Only of the asker's own namespace, since the others are not theirs to see."""
    tally, held, pending = context.facts.tally, Counter[str](), 0
    by_person = cap.key != "perUser" and context.effective.per_user is not None
    for holder in tally.holders(asker.namespace):
        if holder != asker and cap.covers(holder, asker.person, context.effective):
            count = amounts.measure(holder.gpus, key)
            held[(by_person and holder.person) or "the claim " * holder.is_claim + holder.name] += count
            pending += count * tally.is_pending(holder)
    if not (held := +held):
        return ""
    largest = sorted(held.items(), key=lambda entry: (-entry[1], entry[0]))
    named = [f"{who[:80]} has {count}" for who, count in largest[:_MOST_NAMED]]
    if rest := largest[_MOST_NAMED:]:
        named.append(f"{len(rest)} more have {sum(count for _, count in rest)}")
    return f"In this namespace {', '.join(named)}; {pending or 'none'} of that is still pending."


def ways_out(context: Context, asker: Holder) -> str:
    ways = [*_smaller(context, asker), *_other_class(context, asker)]
    sentences = [f"There is room now if you {', or '.join(ways)}."] if ways else []
    effective, facts = context.effective, context.facts
    for moment in loans.changes_after(effective.loans, facts.now):
        if caps.fits(asker, effective, facts.tally, moment) and not caps.is_borrowing(asker, effective):
            why = "starts" if any(loan.is_received and loan.start == moment for loan in effective.loans) else "ends"
            sentences.append(f"There will be room from {values.spell_moment(moment)}, when a loan {why}.")
            break
    return " ".join(sentences)


def _fits_now(context: Context, holder: Holder) -> bool:
    return caps.fits(holder, context.effective, context.facts.tally, context.facts.now)


def _smaller(context: Context, asker: Holder) -> Iterator[str]:
    effective, ((asked, count), *others) = context.effective, asker.gpus.items()
    offered = effective.borrow if caps.is_borrowing(asker, effective) else effective.grant_at(context.facts.now)
    profiles = [kind for kind in offered or () if kind.slices and (kind.slices < asked.slices or not asked.slices)]
    for kind in () if others else sorted(profiles, key=lambda kind: -kind.slices):
        instead = replace(asker, counts=holders.counts_of({kind: count}))
        if _is_allowed(context, kind) and _fits_now(context, instead):
            yield f"ask for {amounts.spell(count, kind)}"
            return


def _is_allowed(context: Context, kind: Kind) -> bool:
    rules = context.workload_rules() if isinstance(context, Review) else ()
    options = (bounds["options"].value for rule, bounds in rules if rule.key == "profiles")
    return all(globs.matcher(workloads.patterns("profiles", own)).match(kind.resource) for own in options)


def _other_class(context: Context, asker: Holder) -> Iterator[str]:
    # A claim borrows only through the pod that it is generated for.
    can_borrow = context.effective.borrow is not None and not asker.is_claim
    if can_borrow and _fits_now(context, replace(asker, borrows=not asker.borrows)):
        if asker.borrows:
            yield "use the grant, by removing priorityClassName"
        else:
            yield f"borrow, with priorityClassName: {names.BORROWED_CLASS}, at the risk of being evicted"
