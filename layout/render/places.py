"""Say which tensors an address is in or near, in sentences."""

from __future__ import annotations

from layout.decode.tensor_summary import tensor_summary
from layout.scanning.places import Place
from layout.wording import counted

_MOST = 10


def sentences(address: int, places: list[Place]) -> list[str]:
    if not places:
        return [f"{address:#x} is neither in nor near the storage of any live tensor"]
    said = [f"{address:#x} is {_relation(place)}" for place in places[:_MOST]]
    if len(places) > _MOST:
        said.append(f"... and likewise for {counted(len(places) - _MOST, 'more tensor')}")
    return said


def _relation(place: Place) -> str:
    tensor = f"the tensor at {place.tensor.address:#x} ({tensor_summary(place.tensor)})"
    if place.where == "TensorImpl":
        return f"byte {place.distance} of the TensorImpl of {tensor}"
    if place.where != "storage":
        return (
            f"{counted(place.distance, 'byte')} {place.where} the storage of {tensor}{_why(place)}"
        )
    byte = f"byte {place.distance:,} of its storage"
    if place.element is None:
        return f"in no known element of {tensor}, but is {byte}"
    return f"in element {list(place.element)} of {tensor}, at {byte}"


def _why(place: Place) -> str:
    """Explain an overrun: code that ignored the tensor's strides would reach this address."""
    if not place.is_overrun:
        return ""
    dims = enumerate(zip(place.tensor.sizes, place.tensor.strides, strict=False))
    expanded = [dim for dim, (size, stride) in dims if size != 1 and stride == 0]
    cause = f", whose stride {expanded[0]} is 0" if expanded else ""
    return f"{cause}. Code that took it for a contiguous tensor would come here"
