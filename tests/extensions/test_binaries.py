"""The three formats, whole and damaged."""

import random
import struct

import pytest
from elftools.elf.elffile import ELFFile

from layout.abi import versions
from layout.extensions import binaries
from layout.extensions.binaries import binary
from tests.extensions import images

CONSTANTS = images.messages([1338], "/a/b.h")
LONG = "?f@at@@" + "X" * 2000
SAMPLES = {
    "elf": images.elf(["a"], ["libc10.so"], CONSTANTS, ["b"], ["weak"], soname="libx.so.1"),
    "pe": images.pe({"C10.dll": ["a", LONG]}, CONSTANTS, ["b"]),
    "macho": images.macho({"libc10.dylib": ["a"]}, CONSTANTS, ["b"], anywhere=["flat"]),
}
SAMPLES["universal"] = images.universal(images.macho({}, processor=0x01000007), SAMPLES["macho"])


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "x").write_bytes(content)
        with (tmp_path / "x").open("rb") as stream:
            file = binaries.File(stream)
            found = binaries.read(file)
            return found, found and list(file.assertions(found.constants))

    return read


@pytest.mark.parametrize(
    ("kind", "platform", "links", "imports"),
    [
        ("elf", "linux-x86_64", "libc10.so", {"a": None}),
        ("pe", "windows-x86_64", "c10.dll", {"a": "c10.dll", LONG: "c10.dll"}),
        ("macho", "macos-arm64", "libc10.dylib", {"a": "libc10.dylib", "flat": None}),
        ("universal", "macos-arm64", "libc10.dylib", {"a": "libc10.dylib", "flat": None}),
    ],
    ids=list(SAMPLES),
)
def test_each_format_gives_the_same_facts(read, kind, platform, links, imports):
    found, assertions = read(SAMPLES[kind])
    assert (found.platform, found.links, found.imports) == (platform, (links,), imports)
    assert (found.exports, assertions) == ({"b"}, [("/a/b.h", 1338)])


@pytest.mark.parametrize("kind", SAMPLES)
def test_a_file_that_is_cut_short_anywhere_is_damaged(read, kind):
    whole = SAMPLES[kind]
    for size in [*range(0, len(whole), 61), len(whole) - 1]:
        with pytest.raises(binaries.Damaged):
            read(whole[:size])


@pytest.mark.parametrize("kind", SAMPLES)
def test_changed_bytes_raise_nothing_but_damage(read, kind):
    chance, damaged = random.Random(kind), 0
    used = [at for at, byte in enumerate(SAMPLES[kind]) if byte not in b"\0X"]
    for _ in range(100):
        content = bytearray(SAMPLES[kind])
        for at in chance.sample(used, 3):
            content[at : at + 2] = chance.choice([b"\xff\xff", b"\0\0", chance.randbytes(2)])
        try:
            read(content)
        except binaries.Damaged:
            damaged += 1
    assert 0 < damaged < 100


def test_a_message_is_found_once_wherever_the_chunks_meet(read, monkeypatch):
    monkeypatch.setattr(binary, "_CHUNK", 100)
    for padding in range(60, 110):
        _, assertions = read(images.elf(constants=bytes(padding) + CONSTANTS))
        assert assertions == [("/a/b.h", 1338)]


def test_a_windows_library_may_import_as_many_names_as_torchs_own_do(read):
    imports = {"torch_cpu.dll": [f"?f{each}@@YAXXZ" for each in range(9000)], "c10.dll": ["<a>"]}
    found, _ = read(images.pe(imports))
    assert (found.links, len(found.imports)) == (("torch_cpu.dll", "c10.dll"), 9001)
    assert found.imports["<a>"] == "c10.dll"


def test_names_that_overlap_cannot_fill_the_memory():
    with pytest.raises(binaries.Damaged):
        binary.names_at(b"x" * 1000 + b"\0", range(1000))


def test_an_object_file_is_no_library_and_no_damage(read):
    content = bytearray(SAMPLES["elf"])
    struct.pack_into("<H", content, 16, 1)
    assert read(content) == (None, None)


@pytest.mark.oracle
@pytest.mark.needs("linux")
def test_a_real_library_reads_as_it_does_row_by_row_with_pyelftools(read):
    path = versions.installed_folder() / "lib/libc10.so"
    with path.open("rb") as stream:
        rows = list(ELFFile(stream).get_section_by_name(".dynsym").iter_symbols())
    undefined = [each for each in rows if each["st_shndx"] == "SHN_UNDEF"]
    found, _ = read(path.read_bytes())
    assert set(found.imports) == {s.name for s in undefined if s["st_info"]["bind"] == "STB_GLOBAL"}
    assert found.exports == {each.name for each in rows} - {each.name for each in undefined}
