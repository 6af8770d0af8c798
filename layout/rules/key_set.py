"""The dispatch keys that TensorImpl's constructor gives a tensor."""

from __future__ import annotations

from functools import cache

from layout.abi import Release
from layout.abi.devices import Device
from layout.errors import CheckError, UnknownName

DEVICES = {"cpu": "CPU", "cuda": "CUDA", "meta": "Meta"}
"""The devices that can be simulated, and their backends' names."""

CONJUGATE, NEGATIVE = "Conjugate", "Negative"
"""The dispatch keys of views that change each value as it is read."""


def simulated_device(release: Release, spelling: object) -> Device:
    name = str(spelling).strip().lower().partition(":")[0]
    if name not in DEVICES:
        raise UnknownName(f"cannot simulate the device {name!r}; choose from {', '.join(DEVICES)}")
    return release.devices.named(spelling)


def backend_of(device: Device) -> str:
    if device.type not in DEVICES:
        raise CheckError(f"a simulator has no dispatch keys for the device {device}")
    return DEVICES[device.type]


@cache
def for_tensor(release: Release, device: Device | None, feature: str = "Dense") -> int:
    """The key that the tensor was made with, plus its backend's autocast and autograd keys.

    Some keys, such as MkldnnCPU, have no backend bit. Those get the autograd key for "other".
    """
    keys = release.dispatch_keys
    if device is not None and f"{feature}{backend_of(device)}" in keys.features:
        feature, device = f"{feature}{backend_of(device)}", None
    if device is None:
        return keys.of(feature, "ADInplaceOrView", "AutogradOther")
    backend = backend_of(device)
    features = keys.of(feature, "ADInplaceOrView", "AutogradFunctionality", f"Autocast{backend}")
    return keys.backends[backend] | features
