"""Which tensors of a batch the decoder should look at. It alone says what is wrong with one.

Each of its checks has a test here, which may raise a false alarm but must never miss. Healthy
tensors of all common kinds pass, since the decoder takes a thousand times as long over each.
"""

from __future__ import annotations

import numpy as np

from layout.abi import classes
from layout.decode import invariants
from layout.decode.columns import UNKNOWN, Column, Records
from layout.decode.walker import bool_fields
from layout.rules import words
from layout.scanning.candidates import Candidates
from layout.scanning.objects import first_words, is_a
from layout.scanning.scanned import ScannedTensor

_EXACT_IN_A_FLOAT = 2**50


def looks_wrong(batch: Candidates, templates: list[ScannedTensor]) -> Column:
    """Whether the decoder might find a problem in each tensor."""
    tensors = batch.tensors
    wrong = ~batch.shape[2] | (batch.valid_tag_count < 3) | _has_bad_bool(tensors)
    wrong |= (tensors["version_counter_"] != 0) & ~batch.has_counter
    wrong |= _has_stale_flags(batch, templates) | _has_bad_storage(batch) | _outruns(batch)
    return np.asarray(wrong | _has_bad_autograd(batch))


def is_unusual(batch: Candidates) -> Column:
    """Whether each tensor has an ExtraMeta. Most are healthy, but only the decoder follows it."""
    return np.asarray(batch.tensors["extra_meta_"] != 0)


def is_split(batch: Candidates, wrong: Column) -> Column:
    """Whether each is a dead tensor, with a new glibc chunk just behind its vtable pointer.

    The chunk's size then lies where the strong count was. Once both counts share that word, the
    weak one gives this away, but while the strong one fills it, only the damage behind does.
    """
    field, tensors = batch.release.strong_count, batch.tensors
    count = tensors[field].astype(np.uint64)
    suspect = batch.is_live & _is_chunk_size(count) & (field.bit_width == 64)
    size = count & ~np.uint64(0b1111)
    inside = suspect & (size < tensors.struct.size - field.offset)
    following = (tensors.address + size + np.uint64(field.offset))[inside]
    inside[inside] = _is_chunk_size(first_words(batch.source, following))
    return np.asarray(inside | suspect & wrong)


def _is_chunk_size(words: Column) -> Column:
    """Whether each could be the size of a malloc chunk that follows one in use."""
    return np.asarray((words > 32) & (words < 2**32) & (words & 0b1011 == 1))


def _has_bad_bool(records: Records) -> Column:
    bad = np.zeros(len(records.address), np.bool_)
    for field in bool_fields(records.struct):
        bad |= records[field] > 1
    return bad


def _has_stale_flags(batch: Candidates, templates: list[ScannedTensor]) -> Column:
    """Whether each tensor's cached flags are wrong, by the decoder's rules, once for a group."""
    firsts, which = batch.groups
    tensors = batch.tensors.take(firsts)
    names = [field.name for field in tensors.struct if field.is_bit_field]
    flag_rows = zip(*(tensors[name].tolist() for name in names), strict=True)
    stale = []
    for template, numel, row in zip(templates, tensors["numel_"].tolist(), flag_rows, strict=True):
        flags = dict(zip(names, row, strict=True))
        problems = invariants.of_flags(
            template.type, flags, template.sizes, template.strides, numel
        )
        stale.append(any(problems))
    return np.asarray(np.array(stale)[which])


def _has_bad_storage(batch: Candidates) -> Column:
    storages = batch.storages
    size, data = storages["size_bytes_.data_"], storages["data_ptr_.ptr_.data_"]
    bad = ~batch.has_storage | _has_bad_bool(storages) | (batch.storage_device_code == UNKNOWN)
    bad |= (size < 0) | (storages[batch.release.traits.heap_size_flag] != 0)
    in_memory = ~bad & batch.is_stored_on("cpu") & (size > 0) & (data != 0)
    bad[in_memory] = ~batch.source.target.were_mapped(data[in_memory], size[in_memory])
    return np.asarray(bad & (storages.address != 0))


def _outruns(batch: Candidates) -> Column:
    """Whether each tensor may reach outside its storage."""
    tensors, (first, last) = batch.tensors, batch.extent
    has_data = batch.storages["data_ptr_.ptr_.data_"] != 0
    keys = np.uint64(batch.release.dispatch_keys.of(*invariants.NEEDS_NO_DATA))
    lacks = ((last + 1) * batch.itemsize > batch.nbytes) | ~has_data & ~batch.is_stored_on("meta")
    lacks &= (tensors["key_set_"] & keys == 0) & (has_data | (batch.nbytes != 0))  # Not emptied.
    is_vast = (last > _EXACT_IN_A_FLOAT) | (batch.storage_offset < words.MIN_INLINE)
    applies = batch.is_dense & (tensors["sizes_strides_policy_"] == 0) & (batch.numel != 0)
    return np.asarray(applies & (lacks | is_vast | (first < 0) | ~batch.has_storage))


def _has_bad_autograd(batch: Candidates) -> Column | bool:
    metas, source = batch.metas, batch.source
    if metas is None:
        return False

    def is_wild(addresses: Column, is_set: Column, root: str) -> Column:
        wild, (targets, which) = is_set.copy(), np.unique(addresses[is_set], return_inverse=True)
        wild[is_set] = ~is_a(source, first_words(source, targets), root)[which]
        return wild

    views, has_base = batch.views, batch.has_base
    bad = ~batch.has_meta | _has_bad_bool(metas) | _has_bad_bool(views)
    bad |= (views.address != 0) & ~views.readable
    bad |= is_wild(metas["grad_"], batch.has_meta, classes.TENSOR)
    bad |= is_wild(batch.bases, has_base, classes.TENSOR)
    bad |= is_wild(batch.grad_fns, batch.grad_fns != 0, classes.GRAPH_NODE)
    return np.asarray(bad & (metas.address != 0))
