"""Dynamic Resource Allocation: DeviceClasses, ResourceSlices, and ResourceClaims with their templates."""

from collections import Counter

import msgspec

from migwarden.kube.meta import Identity, Metadata, Part

# After a class's name, the quota key that counts its devices.
QUOTA_SUFFIX = ".deviceclass.resource.k8s.io/devices"
# Before a class's name, the resource by which a container can ask for its devices.
RESOURCE_PREFIX = "deviceclass.resource.kubernetes.io/"
SCHEDULER = "system:kube-scheduler"
# On the claims that the scheduler makes for a pod's extended resources. A tenant can write it too.
SCHEDULERS_ANNOTATION = "resource.kubernetes.io/extended-resource-claim"
# A quota charges a request for all devices with the most that one claim can hold.
_ALL = 32


class CelSelector(Part):
    expression: str = ""


class DeviceSelector(Part):
    cel: CelSelector = msgspec.field(default_factory=CelSelector)


class DeviceClassSpec(Part):
    selectors: tuple[DeviceSelector, ...] = ()
    extended_resource_name: str = ""


class DeviceClass(Part):
    metadata: Metadata
    spec: DeviceClassSpec = msgspec.field(default_factory=DeviceClassSpec)


class Choice(Part):
    device_class_name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool = False

    @property
    def most(self) -> int:
        return _ALL if self.allocation_mode == "All" else max(self.count, 1)


class _Alternative(Choice):
    name: str = ""


class Request(_Alternative):
    """Up to resource.k8s.io/v1beta1, it names its class itself."""

    exactly: Choice | None = None
    first_available: tuple[_Alternative, ...] = ()

    @property
    def choices(self) -> tuple[Choice, ...]:
        return self.first_available or (self.exactly or self,)


class _Requests(Part):
    requests: tuple[Request, ...] = ()


class ClaimSpec(Part):
    devices: _Requests = msgspec.field(default_factory=_Requests)

    @classmethod
    def of_class(cls, name: str, count: int) -> "ClaimSpec":
        return cls(_Requests((Request(name, count=count),)))

    @property
    def by_class(self) -> Counter[str]:
        """As a quota counts them: each class of a list of alternatives is charged."""
        devices: Counter[str] = Counter()
        for request in self.devices.requests:
            most: Counter[str] = Counter()
            for choice in request.choices:
                most |= Counter({choice.device_class_name: choice.most})
            devices += most
        return devices

    def class_of(self, result: "Result") -> str:
        name, _, alternative = result.request.partition("/")
        for request in (request for request in self.devices.requests if request.name == name):
            chosen = (choice for choice in request.first_available if choice.name == alternative)
            return next(chosen, request.choices[0]).device_class_name
        return ""


class Result(Part):
    request: str = ""
    driver: str = ""
    pool: str = ""
    device: str = ""


class _Results(Part):
    results: tuple[Result, ...] = ()


class _Allocation(Part):
    devices: _Results = msgspec.field(default_factory=_Results)


class _Status(Part):
    allocation: _Allocation | None = None


class Claim(Part):
    metadata: Metadata
    spec: ClaimSpec
    status: _Status | None = None

    @property
    def allocated(self) -> tuple[Result, ...]:
        return self.status.allocation.devices.results if self.status and self.status.allocation else ()


class TemplateSpec(Part):
    spec: ClaimSpec = msgspec.field(default_factory=ClaimSpec)


class ClaimTemplate(Part):
    metadata: Identity
    spec: TemplateSpec


class _Attribute(Part):
    string: str = ""


class Device(Part):
    name: str = ""
    attributes: dict[str, _Attribute] = {}
    # Devices that have these are cut from one card on demand, so not all of them can be used at once.
    consumes_counters: tuple[msgspec.Raw, ...] = ()


class _Pool(Part):
    name: str = ""
    generation: int = 0


class _SliceSpec(Part):
    driver: str = ""
    node_name: str = ""
    pool: _Pool = msgspec.field(default_factory=_Pool)
    devices: tuple[Device, ...] = ()


class ResourceSlice(Part):
    metadata: Identity
    spec: _SliceSpec
