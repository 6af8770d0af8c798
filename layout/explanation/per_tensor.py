"""Find what is unusual about one tensor, and whether it can be viewed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from layout.decode.snapshot import StorageSnapshot
from layout.decode.walker import get
from layout.errors import CheckError
from layout.explanation.report import Finding
from layout.explanation.subject import Subject
from layout.rules import contiguity, geometry, obstacles, overlap, views
from layout.rules.formats import DIM_ORDER
from layout.rules.key_set import CONJUGATE, NEGATIVE
from layout.wording import counted, listed

_LAZY_KEYS = {CONJUGATE: ("conjugate", "resolve_conj"), NEGATIVE: ("negative", "resolve_neg")}
_SLOW_PATH = {"has_data_ptr_check_", "has_mutable_data_ptr_check_"}
_OTHER_REASONS = {
    "throw_on_mutable_data_ptr_",
    "throw_on_immutable_data_ptr_",
    "warn_deprecated_on_mutable_data_ptr_",
}


def findings(subject: Subject) -> Iterator[Finding]:
    for problem in subject.snapshot.problems:
        yield _finding(subject, "problem", problem)
    if not subject.why_unknown:
        yield from _of_order(subject)
        yield from _of_overlap(subject)
        yield from _of_alignment(subject)
    elif subject.storage:
        text = f"{subject.why_unknown}, so its contiguity and overlap were not worked out"
        yield _finding(subject, "undecided", text)
    if subject.storage and copies_on_write(subject.storage):
        text = "torch copies its data at the first write; the raw pointer may reach another tensor"
        yield _finding(subject, "copy on write", text)
    for key, (bit, cure) in _LAZY_KEYS.items():
        if key in subject.snapshot.dispatch_keys:
            text = f"its {bit} bit is set, so its values differ from the stored ones until {cure}()"
            yield _finding(subject, "lazy", text)


def viewed(subject: Subject, wanted: Sequence[int] | str) -> Finding | str:
    """Try a view as this shape or dtype. Gives a finding if it fails, or else a sentence."""
    if subject.storage is None:
        return _finding(subject, "cannot view", f"{subject.why_unknown}, and so no strides")
    if subject.why_unknown:
        return _finding(subject, "undecided", f"{subject.why_unknown}, so the view was not tried")
    try:
        if isinstance(wanted, str):
            return _retyped(subject, wanted)
        sizes = geometry.infer_size(wanted, subject.numel)
    except CheckError as error:
        return _finding(subject, "cannot view", str(error))
    view = geometry.view(subject.view, sizes)
    if view is None:
        return _finding(subject, "cannot view", obstacles.to_view(subject.view, sizes))
    return subject.about(
        f"It can be viewed as {listed(sizes)}, with strides {listed(view.strides)}."
    )


def _retyped(subject: Subject, name: str) -> str:
    tensor = subject.snapshot
    dtype = tensor.release.dtypes.named(name)
    is_lazy = any(key in tensor.dispatch_keys for key in _LAZY_KEYS)
    views.check_own_bytes(is_lazy, dtype.name == tensor.dtype, tensor.release.traits)
    sizes, strides, _ = views.retype(subject.view, tensor.itemsize, dtype.itemsize)
    shape = f"sizes {listed(sizes)} and strides {listed(strides)}"
    return subject.about(f"It can be viewed as {dtype.name}, with {shape}.")


def _finding(subject: Subject, kind: str, text: str) -> Finding:
    return Finding(kind, subject.about(text), (subject.position,))


def _of_order(subject: Subject) -> Iterator[Finding]:
    if text := obstacles.to_contiguity(subject.view):
        sizes, strides, _ = subject.view
        packed = [name for name in DIM_ORDER if contiguity.is_packed(name, sizes, strides)]
        order = contiguity.dims_by_stride(sizes, strides)
        if packed:
            text += f"; it is contiguous in {packed[0]}"
        elif contiguity.is_dense_in(order, sizes, strides):
            text += f"; permute{listed(order[::-1])} is contiguous"
        yield _finding(subject, "not contiguous", text)


def _of_overlap(subject: Subject) -> Iterator[Finding]:
    try:
        pair = overlap.within(subject.view)
    except overlap.TooHard:
        yield _finding(subject, "undecided", "finding out whether it overlaps would take too long")
        return
    if pair:
        element = overlap.element_at(subject.view, pair[0])
        text = f"{' and '.join(map(subject.at, pair))} are both element {element} of the storage"
        yield Finding("overlap", text, (subject.position,), pair)


def _of_alignment(subject: Subject) -> Iterator[Finding]:
    tensor = subject.snapshot
    if subject.numel and (excess := subject.data_ptr % tensor.itemsize):
        text = (
            f"its data starts {counted(excess, 'byte')} past a multiple of {tensor.itemsize}, "
            f"the alignment of {tensor.dtype}"
        )
        yield _finding(subject, "misaligned", text)


def copies_on_write(storage: StorageSnapshot) -> bool:
    """Tell whether a storage is copy-on-write.

    It has no flag of its own. One flag sends every write down a slow path, for any of several
    reasons. The other reasons do have flags, so if none of those is set, the reason is this one.
    """
    region = storage.regions[0]
    names = {field.name for field in region.struct or ()}
    raised = {name for name in names & (_SLOW_PATH | _OTHER_REASONS) if get(region, name)}
    return bool(raised) and raised <= _SLOW_PATH
