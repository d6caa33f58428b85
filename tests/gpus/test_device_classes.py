import pytest

from migwarden.gpus import kinds
from migwarden.gpus.device_classes import can_select_gpus, class_for, kind_by_name, of_profile, pinned_kind, profile_of
from migwarden.kube.dra import CelSelector, DeviceClass, DeviceClassSpec, DeviceSelector
from migwarden.kube.meta import LabelledMetadata

NIC = "device.driver == 'nic.example'"


def selecting(*expressions):
    return DeviceClass(
        LabelledMetadata("c"), DeviceClassSpec(tuple(DeviceSelector(CelSelector(each)) for each in expressions))
    )


@pytest.mark.parametrize(
    "expressions",
    [
        [NIC],
        ['"nic.example"==device.driver'],
        [f"({NIC})"],
        [f"device.attributes['a'].b == 'x || y' &&\n {NIC} && (true || false) // || true"],
        ["true", NIC],
    ],
)
def test_a_class_that_demands_another_driver_has_no_gpus(expressions):
    assert not can_select_gpus(selecting(*expressions))


@pytest.mark.parametrize(
    "expression",
    [
        "device.driver == 'gpu.nvidia.com'",
        "device.driver != 'nic.example'",
        "device.attributes['gpu.nvidia.com'].type == 'mig'",
        f"{NIC} || true",
        f"({NIC}) || (true)",
        f"true || true && {NIC}",
        f"!(true && {NIC} && true)",
        f"true && {NIC} ? true : true",
        f"{NIC} == false",
        f"true // && {NIC}",
        f'"a && {NIC} && b" != ""',
        f'"\\" && {NIC} && \\"" != ""',
        "device.driver == 'gpu.nvidia' + '.com'",
    ],
)
def test_any_other_class_may_have_gpus(expression):
    assert can_select_gpus(selecting(expression))


def test_a_class_without_selectors_has_every_device():
    assert can_select_gpus(selecting())


PROFILE = "device.attributes['gpu.nvidia.com'].profile"
PIN = f"{PROFILE} == '1g.12gb'"


@pytest.mark.parametrize(
    "expressions",
    [
        [PIN],
        ['"1g.12gb"==device.attributes["gpu.nvidia.com"]["profile"]'],
        [f"device.driver == 'gpu.nvidia.com' && ({PIN}) && (true || false)"],
        ["true || false", f"{PIN} // || true"],
    ],
)
def test_an_equality_that_has_to_hold_pins_a_profile(expressions):
    assert pinned_kind(selecting(*expressions).spec.selectors) == kinds.parse("1g.12gb")


@pytest.mark.parametrize(
    "expression",
    [
        f"{PIN} || true",
        f"({PIN}) || (true)",
        f"!({PIN})",
        f"!{PIN}",
        f"{PIN} == false",
        f"({PIN}) == (false)",
        f"{PIN} ? true : true",
        f"{PIN} + 'x'",
        f"{PROFILE} != '1g.12gb'",
        f"{PROFILE} >= '1g.12gb'",
        f"{PROFILE} in ['1g.12gb', '3g.47gb']",
        f"{PROFILE} == 'gpu'",
        f"[true].exists(device, {PIN})",
        f"[1, true && {PIN} && true].size() > 0",
        "device.attributes['other.example'].profile == '1g.12gb'",
        f'"{PIN}" != ""',
        f"true // && {PIN}",
    ],
)
def test_nothing_else_does(expression):
    assert pinned_kind(selecting(expression).spec.selectors) is None


def test_each_profile_has_a_class_of_its_own_that_names_it():
    profiles = [kind for kind in map(kinds.Kind, kinds.known_resources()) if class_for(kind)]
    assert len({class_for(kind) for kind in profiles}) == len(profiles) > 200
    assert [(kind_by_name(class_for(kind)), of_profile(profile_of(kind))) for kind in profiles] == [
        (k, k) for k in profiles
    ]
    spelt = [(profile_of(kind), class_for(kind)) for kind in map(kinds.parse, ("1g.12gb", "1g.24gb+me.all", "gpu"))]
    assert spelt == [
        ("1g.12gb", "mig-1g-12gb.gpu.nvidia.com"),
        ("1g.24gb+me.all", "mig-1g-24gb-plus-me-all.gpu.nvidia.com"),
        (None, None),
    ]
