"""The kinds of value in a policy, each checked as Kubernetes would check it."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, TypeAdapter, WithJsonSchema

from migwarden import globs
from migwarden.gpus import amounts, cards, kinds
from migwarden.kube import dra, naming, quantity, quotas, totals
from migwarden.names import SERVICE_PRIORITY
from migwarden.problems import unknown

_DURATION = re.compile(r"(?:(\d{1,5})d)?(?:(\d{1,6})h)?(?:(\d{1,7})m)?(?:(\d{1,9})s)?", re.ASCII)

_MOMENT = re.compile(
    r"\d{4}-\d\d-\d\d(?:[Tt ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?(?P<zone>[Zz]|[+-]\d\d:\d\d)?)?", re.ASCII
)
_PRICE = re.compile(r"\d{1,12}(?:\.\d{0,12})?|\.\d{1,12}", re.ASCII)
_DAY = len("2030-01-31")
_LAST_MOMENT = datetime.max.replace(tzinfo=UTC)
# Kubernetes takes no larger activeDeadlineSeconds.
_LONGEST_RUNTIME = 2**31 - 1

_QUOTA_AMOUNTS = (
    *(prefix + name for prefix in ("requests.", "limits.", "") for name in totals.COMPUTE),
    "requests.storage",
)
_QUOTA_COUNTS = (
    *("pods", "services", "services.nodeports", "services.loadbalancers", "secrets", "configmaps"),
    *("persistentvolumeclaims", "replicationcontrollers", "resourcequotas"),
)


def _quantity(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError("expected a quantity such as 2, 500m or 4Gi")
    text = str(value).strip()
    if not 0 <= quantity.parse(text) <= quantity.LARGEST:
        raise ValueError(f"{text} is negative or too large")
    return quantity.canonical(text)


def seconds(duration: str) -> int:
    match = _DURATION.fullmatch(duration)
    total = (
        sum(int(n or 0) * size for n, size in zip(match.groups(), (86400, 3600, 60, 1), strict=True)) if match else 0
    )
    if total == 0:
        raise ValueError(f'"{duration[:60]}" is not a duration; write one such as 90s, 30m, 1h30m or 7d')
    return total


def _duration(text: str) -> str:
    seconds(text)
    return text


def _gpu_key(key: str) -> str:
    kinds.parse(key)
    return key


def _runtime(text: str) -> str:
    if seconds(text) > _LONGEST_RUNTIME:
        raise ValueError(f"{text} is longer than Kubernetes allows, which is {_LONGEST_RUNTIME // 86400}d")
    return text


def spell_duration(total: int) -> str:
    """In hours at most, as Kubernetes' tools do."""
    parts = ((total // 3600, "h"), (total // 60 % 60, "m"), (total % 60, "s"))
    return "".join(f"{count}{unit}" for count, unit in parts if count) or "0s"


def start_of(moment: str) -> datetime:
    parsed = datetime.fromisoformat(moment.upper())
    return parsed.astimezone(UTC) if parsed.tzinfo else parsed.replace(tzinfo=UTC)


def end_of(moment: str) -> datetime:
    """A day lasts until the next begins."""
    start = start_of(moment)
    return start if len(moment) > _DAY else start + min(timedelta(days=1), _LAST_MOMENT - start)


def spell_moment(moment: datetime) -> str:
    return moment.isoformat(timespec="seconds").removesuffix("T00:00:00+00:00").replace("+00:00", "Z")


def moment(value: Any) -> str:
    text = value.isoformat() if isinstance(value, date) else str(value).strip()
    if (written := _MOMENT.fullmatch(text)) is None:
        raise ValueError(f'"{text[:60]}" is not a day such as 2030-01-31, or a time such as 2030-01-31T18:00:00Z')
    if len(text) > _DAY and not written["zone"]:
        raise ValueError(f"{text} has no time zone; add Z for UTC, or an offset such as +01:00")
    try:
        start_of(text)
    except (ValueError, OverflowError):
        raise ValueError(f"there is no such day or time as {text}") from None
    return text


def _amount_key(key: str) -> str:
    if key.lower() in ("slice", "slices") and key != amounts.SLICES.resource:
        raise ValueError(unknown("key", key, [amounts.SLICES.resource]))
    amounts.parse_key(key)
    return key


def _budget_key(key: str) -> str:
    return key if re.fullmatch(naming.DNS_NAME, key) else _gpu_key(key)


def _card_model(name: str) -> str:
    if card := cards.named(name):
        return card.model
    raise ValueError(f'"{name[:60]}" is no card with MIG that migwarden knows; write one of {", ".join(cards.CARDS)}')


def _or_glob(check: Callable[[str], str]) -> Callable[[str], str]:
    def check_glob(text: str) -> str:
        try:
            check(text.replace("*", "a").replace("?", "a"))
        except ValueError:
            check(text)
        return text

    return check_glob


def profile_pattern(option: str) -> str:
    """A `profiles` option as a glob over resource names."""
    if not globs.is_glob(option):
        return kinds.parse(option).resource
    short = option.removeprefix("nvidia.com/").replace("+", ".")
    if option == "*" or "/" in short or (short != option and short[:1].isupper()):
        return option
    return "nvidia.com/" + (short if short.startswith(("gpu", "pgpu", "mig-")) or short == "*" else f"mig-{short}")


def _profile(option: str) -> str:
    profile_pattern(option)
    return option


def _limit_resource(name: str) -> str:
    if kinds.looks_like_gpu(name):
        raise ValueError("GPUs are granted under `gpus`; to limit those of one pod, set workloads.all.rules.gpus")
    if name not in totals.COMPUTE:
        raise ValueError(unknown("resource", name, totals.COMPUTE))
    return name


def counts_things(key: str) -> bool:
    """Whether a quota key counts whole objects or devices."""
    extended = "/" in key and not key.endswith("/requests.storage")
    return key in _QUOTA_COUNTS or extended


def quota_key(key: str) -> str:
    kind = kinds.Kind(quotas.resource_of(key))
    is_short_name = "/" not in key and kinds.looks_like_gpu(kind.resource)
    # Other names for GPUs may stand here wherever `gpus` is unset.
    if kind.is_mig or kind in (kinds.WHOLE_GPU, kinds.parse("gpu.shared")) or is_short_name:
        raise ValueError("GPUs are granted under `gpus`, not `quota`")
    if key.endswith(dra.QUOTA_SUFFIX):
        raise ValueError("DRA devices are granted under `deviceClasses`, not `quota`")
    if "/" in key or key.startswith(("hugepages-", "requests.hugepages-")):
        return naming.label_key(key)
    if key not in _QUOTA_AMOUNTS and key not in _QUOTA_COUNTS:
        raise ValueError(unknown("quota key", key, _QUOTA_AMOUNTS + _QUOTA_COUNTS))
    return key


def _file_glob(glob: str) -> str:
    parts = glob.split("/")
    if glob.startswith(("/", "~")) or ".." in parts:
        raise ValueError(f'"{glob[:80]}" leaves the policy\'s folder; write a path within it, such as teams/*.yaml')
    if "\\" in glob or not glob.isprintable():
        raise ValueError("write the path with / between its folders, and no invisible characters")
    if "**" in glob:
        raise ValueError("** is not supported; list a glob for each depth, such as [teams/*.yaml, teams/*/*.yaml]")
    return glob


def _price(value: Any) -> str:
    """As text, so that no cent is lost to a float."""
    if isinstance(value, bool) or not _PRICE.fullmatch(text := str(value).strip()):
        raise ValueError("expected a price such as 2 or 0.35, with a dot and no currency")
    return f"{Decimal(text).normalize():f}"


def _scalar_as_text(value: Any) -> Any:
    """Python programs write label values as numbers and flags, as YAML files do."""
    return str(value).lower() if isinstance(value, int) else value


Quantity = Annotated[str, BeforeValidator(_quantity), WithJsonSchema({"type": ["string", "number"]})]
Count = Annotated[int, Field(ge=0, le=1_000_000)]
_COUNT = TypeAdapter[int](Count)
CountOrAny = Annotated[
    int | Literal["any"],
    # A plain union would report each wrong value twice.
    PlainValidator(lambda value: value if value == "any" else _COUNT.validate_python(value)),
    WithJsonSchema({"anyOf": [_COUNT.json_schema(), {"const": "any"}]}),
]
Priority = Annotated[int, Field(ge=-(2**31), lt=SERVICE_PRIORITY)]
Duration = Annotated[str, AfterValidator(_duration)]
Runtime = Annotated[str, AfterValidator(_runtime)]
Moment = Annotated[str, BeforeValidator(moment)]
Text = Annotated[str, Field(min_length=1, max_length=1000)]
CardModel = Annotated[Text, AfterValidator(_card_model)]
NamespaceName = Annotated[str, AfterValidator(naming.namespace_name)]
NamespaceGlob = Annotated[str, AfterValidator(_or_glob(naming.namespace_name))]
ResourceGlob = Annotated[str, AfterValidator(_or_glob(naming.resource_name))]
ObjectName = Annotated[str, AfterValidator(naming.object_name)]
DeviceClass = Annotated[str, AfterValidator(naming.device_class_name)]
LabelKey = Annotated[str, AfterValidator(naming.label_key)]
LabelValue = Annotated[
    str,
    BeforeValidator(_scalar_as_text),
    AfterValidator(naming.label_value),
    WithJsonSchema({"type": ["string", "number", "boolean"]}),
]
GpuKey = Annotated[str, AfterValidator(_gpu_key)]
AmountKey = Annotated[str, AfterValidator(_amount_key)]
BudgetKey = Annotated[str, AfterValidator(_budget_key)]
Profile = Annotated[Text, AfterValidator(_profile)]
LimitResource = Annotated[str, AfterValidator(_limit_resource)]
QuotaKey = Annotated[str, AfterValidator(quota_key)]
Price = Annotated[str, BeforeValidator(_price), WithJsonSchema({"type": ["string", "number"]})]
FileGlobs = Annotated[
    list[Annotated[Text, AfterValidator(_file_glob)]],
    Field(min_length=1, max_length=100),
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    WithJsonSchema({"type": ["string", "array"], "items": {"type": "string"}}),
]
