"""`layout.diff` and `layout.history`."""

from itertools import pairwise

import pytest

import layout
from layout.abi import declarations
from tools.releases import records


def real(release):
    return records.measured(release)


def summary(*arguments):
    return {(change.kind, change.name) for change in layout.diff(*arguments)}


@pytest.mark.parametrize(("old", "new"), list(pairwise(layout.releases())), ids=str)
def test_the_changes_turn_one_measured_layout_into_the_next(old, new):
    before, after, changes = real(old), real(new), layout.diff(old, new).changes
    for name in before.structs.keys() & after.structs.keys():
        places = {f.name: (f.bit_offset, f.bit_width) for f in before.structs[name]}
        own = [c for c in changes if c.struct == name and c.name and c.kind != "trait"]
        for field in (c.old for c in own if c.old):
            places.pop(field.path, None)
        for field in (c.new for c in own if c.new and "." not in c.new.path):
            places[field.name] = (field.bit_offset, field.bit_width)
        assert places == {f.name: (f.bit_offset, f.bit_width) for f in after.structs[name]}
    for name, values in before.enums.items():
        values = values | {c.name: c.new for c in changes if c.struct == name}
        assert {k: v for k, v in values.items() if v is not None} == after.enums[name]


@pytest.mark.parametrize(
    ("old", "new", "struct", "kind", "name"),
    [
        ("2.0", "2.1", "StorageImpl", "renamed", "size_bytes_is_heap_allocated_"),
        ("2.5", "2.6", "StorageImpl", "renamed", "has_mutable_data_ptr_check_"),
        ("2.5", "2.6", "StorageImpl", "added", "throw_on_immutable_data_ptr_"),
        ("1.13", "2.0", "TensorImpl", "renamed", "pyobj_slot_.pyobj_"),
        ("2.0", "1.13", "TensorImpl", "renamed", "pyobj_"),
        ("2.12", "2.13", "TensorImpl", "removed", "pyobj_slot_.pyobj_interpreter_"),
        ("2.2", "2.3", "TensorImpl", "resized", "refcount_"),
        ("2.1", "2.2", "TensorImpl", "reordered", "device_opt_"),
        ("2.9", "2.10", "TensorImpl", "trait", "strong_count"),
        ("1.13", "2.0", "StorageImpl", "trait", "pointer_tag"),
        ("2.12", "2.13", "TensorImpl", "enum", "Fake"),
        ("2.0", "2.1", "SymbolicShapeMeta", "added", None),
        ("2.6", "2.7", None, "abi", "cxx11_abi"),
    ],
)
def test_each_kind_of_change(old, new, struct, kind, name):
    assert (kind, name) in summary(old, new, struct)


def test_narrowing_leaves_out_what_does_not_bear_on_the_struct():
    assert summary("2.7", "2.8", "StorageImpl") == set()
    assert {kind for kind, _ in summary("2.6", "2.7", "TensorImpl")} <= {"enum", "trait"}


def test_a_diff_is_a_value():
    assert not layout.diff("2.9", "2.9.1")
    assert "moved     numel_: 160 -> 152" in str(layout.diff("2.9", "2.13"))


def test_history_matches_the_measurements():
    found = layout.history("c10::TensorImpl", "numel")
    assert {name: field.offset for name, field in found.items()} == {
        each.name: real(each).structs["TensorImpl"]["numel_"].offset for each in layout.releases()
    }


def test_history_follows_a_rename_both_ways():
    found = layout.history("TensorImpl", "device_opt_.init_")
    assert found == layout.history("TensorImpl", "_M_engaged")
    assert (found["2.1"].offset, found["2.2"].offset) == (178, 180)


def test_history_has_none_where_the_field_or_its_struct_is_absent():
    found = layout.history("SymbolicShapeMeta", "strides_valid_")
    assert [name for name, field in found.items() if field is None] == ["1.13", "2.0", "2.1"]


def test_an_ambiguous_field_lists_the_candidates():
    with pytest.raises(ValueError, match=r"sizes_\.Size, strides_\.Size"):
        layout.history("SymbolicShapeMeta", "Size")


def test_history_parses_each_revision_once():
    revisions = {
        declarations.find("TensorImpl", declarations.Build(r.name, r.platform, r.cxx11_abi))
        for r in layout.releases()
    }
    fields = layout.history("TensorImpl", "numel_").values()
    assert len(set(map(id, fields))) == len(revisions) < len(fields) / 2
