"""Judge a batch of candidates at once: which are live tensors, and what each of those is."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from layout.abi import classes
from layout.decode import autograd
from layout.decode.columns import UNKNOWN, Column, Gather, Records, TensorColumns, only_where
from layout.decode.snapshot import Number, Symbolic
from layout.rules.words import ADDRESS_SPACE
from layout.scanning.objects import is_a, is_held
from layout.scanning.python_objects import PythonObjects, is_in_bytes_object
from layout.scanning.scanned import Rows, ScannedTensor
from layout.scanning.vtables import TargetSource

_HIGHEST_RANK = 16
"""The highest rank in a batch. Higher ones go to the decoder one by one."""


class Candidates(TensorColumns):
    """Addresses that hold a tensor's vtable pointer, and the verdict on each.

    `kinds` has, for each, the place of its class in `types`.
    """

    def __init__(
        self,
        source: TargetSource,
        gather: Gather,
        addresses: Column,
        kinds: Column,
        types: list[str],
    ) -> None:
        super().__init__(source.release, gather, addresses)
        self.source, self._kinds, self._class_names = source, kinds, types

    # Which are alive

    @cached_property
    def is_live(self) -> Column:
        """Whether a candidate is a tensor that someone holds, though perhaps a damaged one."""
        tensors = self.tensors
        live = is_held(self.release, tensors) & (self.valid_tag_count >= 2)
        if not live.any():
            return np.asarray(live)
        # Bytes that a dead tensor left behind can pass all that, but what they point at is gone.
        is_bare = (tensors["storage_"] == 0) & (tensors["version_counter_"] == 0)
        # A storage that a core has lost is no evidence against its tensor.
        is_lost = live & ~self.storages.readable & (self.valid_tag_count == 3)
        is_lost[is_lost] = self.source.target.left_out(tensors["storage_"][is_lost])
        live &= self.has_storage | self.has_counter | is_lost | is_bare & ~self.is_dense
        return np.asarray(live & ~self._is_copy(live))

    def _is_copy(self, rows: Column) -> Column:
        """Which are only copies of a tensor's bytes, such as a snapshot has.

        A copy's Python object points back at the original. Without one, its surroundings may tell.
        """
        objects = self._python_objects
        is_copy = objects.readable & ~objects.points_back
        lacks_object = rows & ~objects.readable
        addresses, size = self.tensors.address[lacks_object], self.tensors.struct.size
        is_copy[lacks_object] = is_in_bytes_object(self.gather, addresses, size)
        return np.asarray(is_copy)

    @cached_property
    def has_storage(self) -> Column:
        return self._is_live(self.storages, classes.STORAGE)

    @cached_property
    def counters(self) -> Records:
        return self.follow("VersionCounter", self.tensors["version_counter_"])

    @cached_property
    def has_counter(self) -> Column:
        return self._is_live(self.counters, classes.VERSION_COUNTER)

    @cached_property
    def valid_tag_count(self) -> Column:
        """How many of the dtype, the device and the key set are valid."""
        keys = self.tensors["key_set_"]
        unknown = np.uint64(self.release.dispatch_keys.unknown_bits(2**64 - 1))
        has_keys = (keys != 0) & (keys & unknown == 0)
        are_valid = [has_keys, self.has_dtype, self.device_code != UNKNOWN]
        return np.asarray(np.count_nonzero(are_valid, axis=0))

    @cached_property
    def is_dense(self) -> Column:
        is_dense = np.array([name in classes.DENSE_TENSORS for name in self._class_names])
        return np.asarray(is_dense[self._kinds])

    def _is_live(self, records: Records, root: str) -> Column:
        held = is_held(self.release, records)
        return np.asarray(held & is_a(self.source, only_where(held, records["vptr"]), root))

    # What they are

    def rows(self) -> Rows:
        """A row for each candidate, less its verdict, its template and its storage's device."""
        tensors, storages, rows = self.tensors, self.storages, Rows.zeros(len(self._kinds))
        rows["address"], rows["kind"] = tensors.address, self._kinds
        rows["storage"], rows["storage_offset"] = tensors["storage_"], self.storage_offset
        rows["data_ptr"] = data = only_where(self.has_storage, storages["data_ptr_.ptr_.data_"])
        rows["storage_nbytes"] = np.where(self.has_storage, self.nbytes, UNKNOWN)
        rows["used_bytes"], rows["is_contiguous"] = self.used_bytes, tensors["is_contiguous_"]
        # An allocator frees the data itself, and can resize it. Other owners free something else.
        has_owner = storages["data_ptr_.ptr_.ctx_.pointer"] != data
        rows["is_foreign"] = (data != 0) & has_owner & (storages["resizable_"] == 0)
        self._add_holders(rows)
        rows["is_nn_parameter"] = self._python_objects.are_parameters(self.source)
        if self.metas is not None:
            rows["requires_grad"] = self.has_meta & (self.metas["requires_grad_"] != 0)
            rows["has_grad_fn"] = self.grad_fns != 0
            rows["grad"], rows["base"] = only_where(self.has_meta, self.metas["grad_"]), self.bases
        return rows

    def _add_holders(self, rows: Rows) -> None:
        """Fill in who holds each tensor. Its Python object lasts for as long as C++ holds it."""
        pyobj, count = self.tensors[self.release.pyobj], self.tensors[self.release.strong_count]
        rows["has_python_object"] = has_object = pyobj > 1
        if self.release.traits.pyobject_bit:
            # The object holds the tensor, and a tensor with other holders holds the object too.
            references = self._python_objects.reference_counts()
            rows["in_python"] = has_object & ((count == 1) | (references > 1))
            object_holds_it = has_object
        else:
            # When the last variable goes, the tensor takes the object over, and sets this bit.
            rows["in_python"] = object_holds_it = has_object & (pyobj & np.uint64(1) == 0)
        rows["cpp_references"] = np.where(object_holds_it, count - 1, count)

    @cached_property
    def _python_objects(self) -> PythonObjects:
        addresses = self.tensors[self.release.pyobj] & ~np.uint64(1)
        return PythonObjects(self.gather, addresses, self.tensors.address)

    @cached_property
    def metas(self) -> Records | None:
        """Each tensor's AutogradMeta, unless none has one."""
        addresses = only_where(self.is_live, self.tensors["autograd_meta_"])
        is_needed = addresses.any() and autograd.is_decoded(self.release)
        return self.follow(autograd.META, addresses) if is_needed else None

    @cached_property
    def has_meta(self) -> Column:
        assert self.metas is not None
        return is_a(self.source, self.metas["vptr"], classes.AUTOGRAD_META)

    @cached_property
    def grad_fns(self) -> Column:
        assert self.metas is not None
        return only_where(self.has_meta, self.metas[autograd.grad_fn_field(self.release)])

    @cached_property
    def views(self) -> Records:
        assert self.metas is not None
        is_view = self.has_meta & (self.metas["is_view_"] == 1)
        return self.follow(autograd.VIEW_META, only_where(is_view, self.metas.address))

    @cached_property
    def has_base(self) -> Column:
        return np.asarray(self.views[autograd.base_fields(self.release)[0]] != 0)

    @cached_property
    def bases(self) -> Column:
        return only_where(self.has_base, self.views[autograd.base_fields(self.release)[1]])

    # Their shapes

    @cached_property
    def shape(self) -> tuple[Column, Column, Column]:
        """The sizes, the strides, and whether those could be read."""
        return self.shapes(_HIGHEST_RANK)

    @cached_property
    def extent(self) -> tuple[Column, Column]:
        """The first and last element of the storage that each tensor reaches. Floats don't wrap."""
        sizes, strides, _ = self.shape
        first, last = self.storage_offset * 1.0, self.storage_offset * 1.0
        for dim in range(sizes.shape[1]):
            reach = only_where(dim < self.ndim, (sizes[:, dim] - 1.0) * strides[:, dim])
            first, last = first + np.minimum(reach, 0), last + np.maximum(reach, 0)
        return first, last

    @cached_property
    def used_bytes(self) -> Column:
        """How much of its storage a tensor reaches; all of it, if its fields cannot tell."""
        first, last = self.extent
        used = np.minimum(self.numel, last - first + 1) * self.itemsize
        is_known = self.shape[2] & (self.tensors["sizes_strides_policy_"] == 0)
        whole = np.clip(self.nbytes, 0, ADDRESS_SPACE)
        return np.asarray(np.clip(np.where(is_known, used, whole), 0, whole))

    @cached_property
    def groups(self) -> tuple[Column, Column]:
        """Group the candidates that differ only in offset and in what they point at.

        Gives the first row of each group, and for each candidate the number of its group.
        """
        tensors, (sizes, strides, has_shape) = self.tensors, self.shape
        parts = [self._kinds, tensors["data_type_"], self.device_code, self.ndim, has_shape]
        parts += (self.numel, self.has_storage, *tensors.bit_field_bytes(), *sizes.T, *strides.T)
        keys = np.empty((len(self._kinds), len(parts)), np.int64)
        for column, part in enumerate(parts):
            keys[:, column] = part
        as_bytes = keys.view(f"V{8 * len(parts)}").ravel()
        _, firsts, which = np.unique(as_bytes, return_index=True, return_inverse=True)
        return firsts, which

    def templates(self) -> list[ScannedTensor]:
        """A ScannedTensor for each of the groups, with the fields that its members share."""
        tensors, (sizes, strides, has_shape), firsts = self.tensors, self.shape, self.groups[0]
        overridden = (tensors["sizes_strides_policy_"] != 0) & ~self.is_symbolic
        overridden |= tensors["device_policy_"] != 0
        columns = [self._kinds, sizes, strides, np.where(has_shape, self.ndim, 0), self.is_symbolic]
        columns += (tensors["data_type_"], self.device_code, overridden)
        columns += (np.where(self.has_storage, self.numel, UNKNOWN),)
        picked = zip(*(column[firsts].tolist() for column in columns), strict=True)
        templates = []
        for kind, size, stride, rank, is_symbolic, number, device, is_overridden, numel in picked:
            dtype = self.release.dtypes.numbered(number)
            templates.append(
                ScannedTensor(
                    address=0,
                    type=self._class_names[kind],
                    sizes=_numbers(size[:rank], is_symbolic),
                    strides=_numbers(stride[:rank], is_symbolic),
                    dtype=dtype.name if dtype else None,
                    device=self.device_name(device) or None,
                    nbytes=numel * (dtype.itemsize if dtype else 0) if numel >= 0 else None,
                    overridden=is_overridden,
                )
            )
        return templates


def _numbers(values: list[int], is_symbolic: bool) -> tuple[Number, ...]:
    return (
        tuple(Symbolic() if v == UNKNOWN else v for v in values) if is_symbolic else tuple(values)
    )
