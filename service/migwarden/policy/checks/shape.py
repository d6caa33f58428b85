"""Turn plain data into the model, and say in plain words what does not fit it."""

import types
from collections.abc import Iterable
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from migwarden.policy import model
from migwarden.problems import KeyPath, Problem, unknown

_SCOPES: dict[str, type[BaseModel]] = {
    "cluster": model.Cluster,
    "a tier": model.Tier,
    "a department": model.Department,
    "a project": model.Project,
}
_EXPECTED = {
    **dict.fromkeys(("dict_type", "model_type"), "a mapping of keys to values"),
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "a whole number"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "true or false"),
    "list_type": "a list, such as [a, b]",
    "string_type": "text",
    "date_type": "a date such as 2030-01-31",
    "date_from_datetime_parsing": "a date such as 2030-01-31",
    "date_from_datetime_inexact": "a date such as 2030-01-31, without a time",
}
# Stand-ins for what is missing or wrong, so that the checks which follow can still see the rest of a policy.
_STAND_INS: dict[str | int, Any] = {"version": 1, "priority": 0}


def build(data: Any) -> tuple[model.Policy | None, list[Problem]]:
    """The policy and what is wrong with it. Where something is, the policy has only the parts that are right."""
    problems: list[Problem] = []
    # Taking out a bad value can leave its parent incomplete, which the next round takes out in turn.
    while isinstance(data, dict):
        try:
            return model.Policy.model_validate(data, by_name=False), problems
        except ValidationError as failure:
            found = explained(failure)
        problems = problems or found
        data = _without(data, [problem.path for problem in found])
    return None, problems or [Problem("a policy is a mapping that starts with `version: 1`")]


def explained(failure: ValidationError, place: KeyPath = ()) -> list[Problem]:
    """`place` is where the value that failed stands in a policy."""
    errors = [(error, (*place, *error["loc"])) for error in failure.errors(include_url=False)]
    return [Problem(_explain(error, path), tuple(step for step in path if step != "[key]")) for error, path in errors]


def keys_of(section: str = "") -> Iterable[str]:
    """Of a policy, or of an entry in one of its sections."""
    return _keys(_model_at((section, "") if section else ()))


def _without(data: Any, paths: list[KeyPath]) -> Any:
    """A copy without the values at `paths`. None if nothing valid can be left of it."""
    below: dict[str | int, list[KeyPath]] = {}
    for path in paths:
        if not path or not isinstance(data, dict | list):
            return None
        below.setdefault(path[0], []).append(path[1:])
    kept: dict[Any, Any] = dict(enumerate(data)) if isinstance(data, list) else dict(data)
    for step, inner in below.items():
        if step not in kept and step not in _STAND_INS:
            return None
        if step not in kept:
            kept[step] = _STAND_INS[step]
        elif (rest := _without(kept[step], inner)) is None:
            del kept[step]
        else:
            kept[step] = rest
    return list(kept.values()) if isinstance(data, list) else kept


def _explain(error: ErrorDetails, path: KeyPath) -> str:
    kind, value = error["type"], error["input"]
    if kind == "extra_forbidden":
        return _unknown_key(str(path[-1]), _model_at(path[:-1]))
    if kind == "missing":
        return "this key is required"
    if path == ("version",):
        return "this release reads version 1 only"
    if kind == "value_error":
        return str(error["ctx"]["error"])
    if kind == "none_required":
        return "a GPU class is defined in the cluster or a tier; here it can only be null"
    if kind == "too_long":
        return f"this may have at most {error['ctx']['max_length']} entries"
    if kind == "too_short":
        return "this must not be empty"
    found = {type(None): "nothing", str: f'"{str(value)[:60]}"'}.get(type(value))
    if isinstance(value, dict | list):
        found = "a mapping" if isinstance(value, dict) else "a list"
    wanted = _EXPECTED.get(kind) or error["msg"].removeprefix("Input should be ")
    hint = ' (an unquoted "#" starts a comment)' if value is None and kind == "string_type" else ""
    return f"expected {wanted}, not {found or repr(value)[:60]}{hint}"


def _keys(owner: type[BaseModel]) -> dict[str, Any]:
    return {field.alias or name: field.annotation for name, field in owner.model_fields.items()}


def _unknown_key(key: str, owner: type[BaseModel]) -> str:
    homes = [name for name, scope in _SCOPES.items() if key in _keys(scope)]
    if homes and owner in (model.Policy, *_SCOPES.values()):
        return f'the key "{key}" does not belong here; it belongs in {" or ".join(homes)}'
    return unknown("key", key, _keys(owner))


def _model_at(path: KeyPath) -> type[BaseModel]:
    current: Any = model.Policy
    for step in path:
        current = get_args(current)[-1] if get_origin(current) else _keys(current)[str(step)]
        while get_origin(current) in (Annotated, Union, types.UnionType):
            current = get_args(current)[0]
    return current  # type: ignore[no-any-return]
