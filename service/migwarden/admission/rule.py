"""What a rule consists of. A rule fills in only what it needs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from migwarden.admission.claim_review import ClaimReview
from migwarden.admission.container_changes import Changes
from migwarden.admission.patch import Edit
from migwarden.admission.review import Context, Review, Update
from migwarden.kube.pod import Pod
from migwarden.kube.templated import Templated
from migwarden.kube.violation import Violation
from migwarden.policy.effective import Effective
from migwarden.policy.resolver import Resolver

# All that a rule's functions are given and return, so that one import serves.
__all__ = ["ClaimReview", "Context", "Edit", "Effective", "Resolver", "Review", "Rule", "Update", "Violation"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Rule:
    # Changes a new pod. It may run again on its own result, and must then change nothing.
    mutate: Callable[[Review, Edit], None] | None = None
    # Whether it also runs on ephemeral containers that are added later, which are then `edit.containers`.
    mutates_ephemeral: bool = False
    # Whether it runs in observe mode too, since it only records what the warnings need.
    mutates_when_observed: bool = False
    # A JSON Patch for a built-in workload, given that workload before an update. It runs in either mode.
    mutate_workload: Callable[[Context, Templated, Templated | None], Iterable[dict[str, Any]]] | None = None
    # The same for a ResourceClaim.
    mutate_claim: Callable[[ClaimReview], Iterable[dict[str, Any]]] | None = None
    # The immutable fields that `mutate` may overwrite. Where a second apply writes them back, it runs again.
    overwrites: Callable[[Pod], object] | None = None
    # Those of its changes that the API server makes too, so that they hold while the service is down.
    api_server_changes: tuple[Changes, ...] = ()

    # Every code that it denies with. They are stable, and listed in the docs.
    codes: tuple[str, ...] = ()
    # Why a new pod is denied, judged as it stands: mutation may not have happened.
    check: Callable[[Review], Iterable[Violation]] | None = None
    # Only what the update itself brings, so that a pod which outlived its grant can still finish and go.
    check_update: Callable[[Review, Update], Iterable[Violation]] | None = None
    check_workload: Callable[[Context, Templated, Templated | None], Iterable[Violation]] | None = None
    # For a new ResourceClaim, and for an update of one or of its status.
    check_claim: Callable[[ClaimReview], Iterable[Violation]] | None = None
    check_claim_update: Callable[[ClaimReview], Iterable[Violation]] | None = None
    # CEL terms, of which every request that the checks deny meets one. No other request is sent for validation.
    could_deny: Callable[[Effective, Resolver], Iterable[str]] | None = None
    # CEL terms for observe mode, if `check_update` reads more than containers, removed labels and the deadline.
    further_updates: tuple[str, ...] = ()

    # Whether `locked` keeps it in force in observe mode.
    lockable: bool = False
    # Whether `mutate` gives defaults, which a pod in observe mode gets if a locked rule needs them.
    gives_defaults: bool = False
