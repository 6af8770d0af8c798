"""Hold every release to what a compiler measured in its wheel."""

import pytest

import layout
from layout.abi import Release, catalog, declarations
from layout.verify import Mismatch
from layout.verify.compiler.compare import compare
from tools.releases import records

NAMES = catalog.supported()


def measured(release):
    return records.measured(records.load(release.name), cxx11_abi=release.cxx11_abi)


@pytest.mark.parametrize("cxx11_abi", [True, False])
@pytest.mark.parametrize("name", NAMES)
def test_the_declarations_are_what_the_compiler_measured(name, cxx11_abi):
    release = layout.release(name, cxx11_abi=cxx11_abi)
    assert compare(release, measured(release)) == ()


@pytest.mark.parametrize("name", NAMES)
def test_the_catalog_describes_the_build_that_was_measured(name):
    record, row = records.load(name), catalog.table("releases")[name]
    assert record["version"].partition("+")[0] == row["measured"]
    assert record["build_id"] in row["build_ids"]
    assert record["cxx11_abi"] == row["cxx11_abi"]


@pytest.mark.parametrize("release", layout.releases(), ids=str)
def test_every_struct_is_measured_itself_or_inside_one_that_is(release):
    roots = measured(release).structs
    inside = {f.type for name in roots for f in release.struct(name).walk() if f.fields}
    assert set(release.struct_names) == set(roots) | inside


@pytest.fixture
def edited(monkeypatch):
    """The mismatches of 2.13 once the text of one of its declarations has been changed."""

    def mismatches(struct, edit):
        source = catalog.source

        def patched(folder, revision):
            text = source(folder, revision)
            return edit(text) if folder == struct else text

        monkeypatch.setattr(catalog, "source", patched)
        monkeypatch.setattr(declarations, "find", declarations.find.__wrapped__)
        release = Release("2.13", cxx11_abi=True)  # Not the shared one, which caches its tables.
        return set(compare(release, measured(release)))

    return mismatches


@pytest.mark.parametrize(
    ("struct", "first", "second", "here", "there"),
    [
        ("TensorImpl", "storage_offset_", "numel_", "144", "152"),
        ("TensorImpl", "is_wrapped_number_", "reserved_", "165 bit 7", "166 bit 1"),
        ("StorageImpl", "resizable_", "received_cuda_", "57", "58"),
        ("ContextPtr", "*deleter", "*pointer", "0", "8"),
    ],
)
def test_swapping_two_of_our_fields_goes_red(edited, struct, first, second, here, there):
    def edit(text):
        return text.replace(first, "\0").replace(second, first).replace("\0", second)

    assert edited(struct, edit) == {
        Mismatch(struct, first.strip("*"), f"offset {there}", f"offset {here}"),
        Mismatch(struct, second.strip("*"), f"offset {here}", f"offset {there}"),
    }


@pytest.mark.parametrize(
    ("struct", "old", "new", "field", "model", "real"),
    [
        ("TensorImpl", "int64_t numel_", "uint64_t numel_", "numel_", "uint64_t", "int64_t"),
        ("VersionCounter", "uint32_t", "uint16_t", "version_", "2 bytes", "4 bytes"),
        ("Device", "index_;", "index;", "index_", "absent", "1 byte at offset 1"),
        ("Device", "index_;", "index;", "index", "1 byte at offset 1", "absent"),
        ("SizesAndStrides", "[10]", "[12]", "sizeof", "104", "88"),
        ("ScalarType", "Half = 5", "Half = 50", "Half", "50", "5"),
    ],
)
def test_other_mistakes_of_ours_go_red(edited, struct, old, new, field, model, real):
    found = edited(struct, lambda text: text.replace(old, new))
    assert Mismatch(struct, field, model, real) in found
