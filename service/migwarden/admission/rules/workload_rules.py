"""Workload rules: bounds for the pods of each type. Reads the pod's totals, images, labels and owners."""

from collections.abc import Iterable, Iterator

from migwarden import globs
from migwarden.admission import cel
from migwarden.admission.review import pod_total
from migwarden.admission.rule import Effective, Resolver, Review, Rule, Update, Violation
from migwarden.kube import quantity, totals
from migwarden.kube.pod import Container
from migwarden.policy import workloads
from migwarden.policy.inheritance import Setting
from migwarden.policy.workloads import WorkloadRule

Bounds = dict[str, Setting]

_MOST_SHOWN = 10
_NOUNS = {"cpu": "CPU request", "memory": "memory request", "memoryLimit": "memory limit", "gpus": "GPU count"}


class GpuBound(Violation):
    """Of a rule that reads only the pod's GPUs."""


def check(review: Review) -> Iterator[Violation]:
    for rule, bounds in review.workload_rules():
        if rule.key == "images":
            yield from _images(review, rule, bounds, review.pod.all_containers)
        elif rule.key == "profiles":
            yield from _profiles(review, rule, bounds)
        elif rule.key == "labels":
            yield from _labels(review, rule, bounds)
        elif rule.key in _NOUNS:
            yield from _amount(review, rule, bounds)


def check_update(review: Review, update: Update) -> Iterator[Violation]:
    rules, old = list(review.workload_rules()), update.old
    for rule, bounds in rules if update.subresource == "resize" else ():
        if rule.key in ("cpu", "memory", "memoryLimit"):
            yield from _resize(review, rule, bounds, pod_total(old, rule.key))
    for rule, bounds in rules:
        if rule.key == "images":
            yield from _images(review, rule, bounds, review.fresh_containers(old))
    # A pod that is being deleted may lose any label.
    for rule, bounds in rules if not review.pod.metadata.deletion_timestamp else ():
        if rule.key == "labels":
            had = [label for label in bounds["required"].value if label in old.metadata.labels]
            yield from _labels(review, rule, {"required": bounds["required"]._replace(value=had)})


def _resize(review: Review, rule: WorkloadRule, bounds: Bounds, before: int | None) -> Iterator[Violation]:
    """A pod that was outside a bound already may stay as it is, or move towards the bound."""
    if before != (after := review.total(rule.key)):
        spared = "min" if after is None or (before is not None and after > before) else "max"
        yield from _amount(review, rule, {name: bound for name, bound in bounds.items() if name != spared})


def _violation(
    review: Review, code: str, message: str, rule: WorkloadRule, bound: Setting, *subjects: str
) -> Violation:
    violation = review.violation(code, message, ".".join((*bound.scope, *rule.path)), *subjects)
    return GpuBound(code, violation.message, subjects=subjects) if rule.key in ("gpus", "profiles") else violation


def _pods(rule: WorkloadRule) -> str:
    return "every pod" if rule.type == "all" else f"a pod of type {rule.type}"


def _amount(review: Review, rule: WorkloadRule, bounds: Bounds) -> Iterator[Violation]:
    total = sum(review.gpus.values()) * quantity.ONE if rule.key == "gpus" else review.total(rule.key)
    for name, bound in bounds.items():
        # Only `required` speaks to a pod without a GPU.
        if rule.key == "gpus" and not total and name != "required":
            continue
        if demand := _unmet(review, rule, name, bound, total):
            found = f"is {quantity.spell_resource(rule.key, total)}" if total else "is not set"
            if total is None:
                unlimited = (
                    container.name
                    for container in review.pod.all_containers
                    if not totals.amount(container.limits, "memory")
                )
                found += f' in container "{next(unlimited, "")}"'
            message = f"the pod's {_NOUNS[rule.key]} {found}, and for {_pods(rule)} it must be {demand}."
            yield _violation(review, f"workload-{name}", message, rule, bound, rule.key)


def _unmet(review: Review, rule: WorkloadRule, name: str, bound: Setting, total: int | None) -> str | None:
    """What the bound demands, if the total falls short of it."""
    match name:
        case "required" if not total:
            return "set"
        case "min" if total is not None and total < quantity.parse(bound.value):
            return f"at least {bound.value}"
        case "max" if total is None or total > quantity.parse(bound.value):
            return f"at most {bound.value}"
        case "step" if total and total % quantity.parse(bound.value):
            return f"a multiple of {bound.value}"
        case "fixed":
            default = workloads.magnitude(
                rule.key, review.effective.workloads[review.workload_type].defaults[rule.key].value
            )
            if total != default:
                return f"exactly {quantity.spell_resource(rule.key, default)}"
    return None


def _profiles(review: Review, rule: WorkloadRule, bounds: Bounds) -> Iterator[Violation]:
    options = bounds["options"]
    allowed = workloads.patterns(rule.key, options.value)
    for kind in review.gpus:
        if not globs.matcher(allowed).match(kind.resource):
            message = f"{review.asks_for(kind)}, and {_pods(rule)} may use only: {', '.join(allowed) or 'no GPU'}."
            yield _violation(review, "profile-not-allowed", message, rule, options, kind.resource)


def _images(review: Review, rule: WorkloadRule, bounds: Bounds, containers: Iterable[Container]) -> Iterator[Violation]:
    options = bounds["options"]
    allowed = globs.matcher(tuple(options.value))
    for container in containers:
        if not allowed.match(container.image):
            message = (
                f'container "{container.name}" uses the image "{container.image[:200]}", '
                f"and {_pods(rule)} may use only: {_some_of(options.value) or 'no image'}."
            )
            yield _violation(review, "image-not-allowed", message, rule, options, container.name)


def _some_of(options: list[str]) -> str:
    rest = len(options) - _MOST_SHOWN
    return ", ".join(options[:_MOST_SHOWN]) + (f" and {rest} more" if rest > 0 else "")


def _labels(review: Review, rule: WorkloadRule, bounds: Bounds) -> Iterator[Violation]:
    required = bounds["required"]
    if missing := [label for label in required.value if label not in review.pod.metadata.labels]:
        message = f"the pod lacks labels that {_pods(rule)} must have: {', '.join(missing)}."
        yield _violation(review, "label-required", message, rule, required, *missing)


def could_deny(effective: Effective, resolver: Resolver) -> Iterator[str]:
    return (
        cel.of_type(rule.type, term) for rule in effective.rules if rule.key != "runtime" for term in _rule_terms(rule)
    )


def _rule_terms(rule: WorkloadRule) -> Iterator[str]:
    if rule.spares_plain_pods:
        yield cel.NEW_GPU_POD
    elif rule.key == "images":
        yield f"fresh.exists(c, {_is_not_allowed(rule.bounds['options'].value)})"
    elif rule.key == "labels":
        had = f"{cel.CREATE} || l in {cel.OLD_LABELS} && !has(object.metadata.deletionTimestamp)"
        yield f"{cel.literal(rule.bounds['required'].value)}.exists(l, !(l in {cel.LABELS}) && ({had}))"
    else:
        # Totals are not worked out here: an error in that arithmetic would let a pod past the rule.
        yield cel.CREATE
        if rule.key != "gpus":
            yield "has(request.subResource) && request.subResource == 'resize'"


def _is_not_allowed(images: list[str]) -> str:
    tests = []
    if pinned := [image for image in images if not globs.is_glob(image)]:
        tests.append(f"!({cel.is_among('c.image', pinned)})")
    if regex := globs.regex(filter(globs.is_glob, images)):
        too_long = f"(size(c.image) + 10) * size(fresh) > {cel.text_within_budget(regex)}"
        tests.append(f"({too_long} || !{cel.matches('c.image', regex)})")
    return " && ".join(tests) or "true"


RULE = Rule(
    codes=(
        *(f"workload-{bound}" for bound in ("required", "min", "max", "step", "fixed")),
        *("profile-not-allowed", "image-not-allowed", "label-required"),
    ),
    check=check,
    check_update=check_update,
    could_deny=could_deny,
    lockable=True,
)
