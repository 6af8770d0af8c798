"""Hold every release to what a compiler measured in its wheel."""

import pytest

import layout
from layout.abi import Release, catalog, declarations, platforms
from layout.verify import Mismatch
from layout.verify.compiler.compare import compare
from tools.releases import records

NAMES = catalog.supported()
BUILDS = [
    *(
        layout.release(f"{name}@{platform}", cxx11_abi=cxx11_abi)
        for name in NAMES
        for platform in ("linux-x86_64", "linux-aarch64")
        for cxx11_abi in (True, False)
    ),
    *layout.releases("macos-arm64"),
]


@pytest.mark.parametrize("release", BUILDS, ids=lambda each: f"{each.name} {records.key(each)}")
def test_the_declarations_are_what_the_compiler_measured(release):
    real = records.measured(release)
    assert compare(release, real) == ()
    inside = {f.type for name in real.structs for f in release.struct(name).walk() if f.fields}
    assert set(release.struct_names) == set(real.structs) | inside
    assert real.constants["alignment"] == release.runtime.alignment


@pytest.mark.parametrize("name", NAMES)
def test_the_catalog_describes_the_wheels_that_were_measured(name):
    wheels, row = records.load(name)["wheels"], catalog.table("releases")[name]
    for platform in platforms.names():
        wheel, release = wheels[platform], layout.release(f"{name}@{platform}")
        assert wheel["version"].partition("+")[0] == row["measured"]
        assert wheel["build_id"] in (row["build_ids"] if "linux" in platform else [None])
        assert (wheel["cxx11_abi"], wheel["allocator"]) == (release.cxx11_abi, release.allocator)


@pytest.mark.parametrize(
    ("platform", "expected"),
    [
        ("macos-arm64", Mismatch("ContextPtr", "deleter", "offset 0", "offset 8")),
        ("macos-arm64", Mismatch("platform", "int64_is_long", "1", "0")),
        ("linux-aarch64", Mismatch("SymbolicShapeMeta", "sizeof", "272", "280")),
        ("linux-aarch64", Mismatch("Node", "mutex_", "40 bytes", "48 bytes")),
    ],
)
def test_one_platforms_declarations_do_not_pass_for_anothers(platform, expected):
    real = records.measured(layout.release(f"2.13@{platform}"))
    assert expected in compare(layout.release("2.13"), real)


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
        return set(compare(release, records.measured(release)))

    return mismatches


@pytest.mark.parametrize(
    ("struct", "first", "second", "here", "there"),
    [
        ("TensorImpl", "storage_offset_", "numel_", "144", "152"),
        ("TensorImpl", "is_wrapped_number_", "reserved_", "165 bit 7", "166 bit 1"),
        ("StorageImpl", "resizable_", "received_cuda_", "57", "58"),
        ("Node", "sequence_nr_", "topological_nr_", "16", "24"),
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
