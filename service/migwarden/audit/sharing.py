"""Where pods hold more than a cap that no ResourceQuota states."""

from collections.abc import Iterator

from migwarden.admission import caps
from migwarden.admission.tally import Tally
from migwarden.audit.findings import Finding
from migwarden.cluster.snapshot import Snapshot
from migwarden.gpus import amounts
from migwarden.gpus.holders import Holder
from migwarden.policy.effective import Effective
from migwarden.policy.resolver import Resolver

FULL = "Nothing is evicted, but no more gets in."
OBSERVED = "It is in observe mode, so nothing is refused until it is enforced."


def over_caps(snapshot: Snapshot, resolver: Resolver, governed: dict[str, Effective]) -> Iterator[Finding]:
    sharing = {name: effective for name, effective in governed.items() if effective.shares or name in snapshot.claims}
    tally = snapshot.tally(resolver) if sharing else Tally()
    found: dict[str, Finding] = {}
    together = "Its projects hold at least" if snapshot.only else "Its projects hold"
    for namespace, effective in sharing.items():
        has_claims = any(own.is_claim and own.counts for own in tally.holders(namespace))
        # Each sort of pod once, under a name that no pod has, so that all of them count as used.
        for like in {Holder(namespace, "", own.counts, own.person, own.borrows) for own in tally.holders(namespace)}:
            for cap, key in caps.beyond_quotas(like, effective, tally, snapshot.taken, has_claims=has_claims):
                # A kind that is not granted at all shows with each of its pods.
                if cap.room(key) >= 0 or (
                    cap.key == "gpus" and key not in cap.limit and not (effective.loans or has_claims)
                ):
                    continue
                who = {"gpus": "It holds", "borrow": "It borrows", "gpuLimit": together}.get(
                    cap.key, f'The pods of "{like.person}" hold'
                )
                message = (
                    f"{who} {amounts.spell(amounts.measure(cap.used, key), key)}, above the {cap.limit.get(key, 0)} of "
                    f"{caps.set_in(cap.key, effective)}. {OBSERVED if effective.observe else FULL}"
                )
                about = (
                    ("Department", "", effective.department or "")
                    if cap.key == "gpuLimit"
                    else ("Namespace", "", namespace)
                )
                subject = "/".join((cap.key, key.resource, *([like.person] if cap.key == "perUser" else [])))
                finding = Finding("over-quota", message, *about, (subject,), str(-cap.room(key)), effective.observe)
                if finding.id not in found or not finding.observed:
                    found[finding.id] = finding
    return (found[key] for key in sorted(found))
