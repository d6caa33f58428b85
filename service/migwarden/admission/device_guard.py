"""Rule 3: no GPU through NVIDIA_VISIBLE_DEVICES, which the container toolkit honours past any quota.

Reads every container's env, GPU resources and securityContext.privileged.
"""

from collections.abc import Iterable, Iterator

from migwarden.admission import totals
from migwarden.admission.edit import Edit
from migwarden.admission.pod import Container, Variable
from migwarden.admission.review import Review, Violation
from migwarden.policy.gpus import NO_DEVICES, VISIBLE_DEVICES

_VOID = Variable(VISIBLE_DEVICES, "void")


def _holds(review: Review) -> bool:
    return review.effective.device_guard and not review.is_lifted("deviceGuard")


def mutate(review: Review, edit: Edit) -> None:
    """CUDA images set the variable to `all`, so a container without a GPU has to override it."""
    if review.effective.gpus is None or not _holds(review):
        return
    for path, container in edit.containers:
        if review.gpus and totals.container_gpus(container):
            _take_back_void(review, edit, path, container)
        elif VISIBLE_DEVICES not in [variable.name for variable in container.env]:
            edit.append(f"{path}/env", container.env, {"name": _VOID.name, "value": _VOID.value})
            container.env.append(_VOID)
            edit.note(f"{container.name}: {VISIBLE_DEVICES}=void", review.effective.scope_of("gpus"))


def _take_back_void(review: Review, edit: Edit, path: str, container: Container) -> None:
    """A later webhook, or whoever copied the pod, has added a GPU, which our own `void` would hide."""
    if _VOID in container.env and edit.was_noted(f"{container.name}: {VISIBLE_DEVICES}=void"):
        edit.patch.append({"op": "remove", "path": f"{path}/env/{container.env.index(_VOID)}"})
        container.env.remove(_VOID)
        edit.note(f"{container.name}: {VISIBLE_DEVICES} removed", review.effective.scope_of("gpus"))


def violations(review: Review, containers: Iterable[Container]) -> Iterator[Violation]:
    if not _holds(review):
        return
    for container in containers:
        if container.security_context and container.security_context.privileged:
            continue
        for variable in container.env:
            if variable.name == VISIBLE_DEVICES and (variable.value_from or variable.value not in NO_DEVICES):
                how = "from another source" if variable.value_from else f'to "{variable.value[:60]}"'
                message = (
                    f'container "{container.name}" sets {VISIBLE_DEVICES} {how}, which reaches GPUs past any quota. '
                    "Remove it, and ask for GPUs under resources.limits."
                )
                yield review.violation("visible-devices", message, review.set_in("deviceGuard"))
                break
