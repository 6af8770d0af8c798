"""Targets that cannot be read as they are, and libraries that are missing or wrong."""

import os
import struct
import subprocess
import sys

import pytest

import layout
from tools.fuzzing.cores import HEAP, PAGE, RW, File, Load, MadeUpProcess, core_bytes


@pytest.fixture
def refusal(cli):
    def run(*argv):
        status, out, err = cli("scan", *argv)
        assert (status, out) == (2, "")
        return err

    return run


@pytest.fixture
def idle():
    """A process without torch. Given a line, it forbids others to read it."""
    script = "import ctypes; print(); input(); ctypes.CDLL(None).prctl(4, 0); print(); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-uc", script], **pipes) as child:
        child.stdout.readline()
        yield child
        child.kill()


def patched(data, offset, code, *values):
    return data[:offset] + struct.pack(code, *values) + data[offset + struct.calcsize(code) :]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda core: b"", "not a core file"),
        (lambda core: b"\x28\xb5\x2f\xfd" + core, "If it is compressed"),
        (lambda core: patched(core, 16, "<H", 3), "not a core file, but a program or a library"),
        (lambda core: patched(core, 18, "<H", 21), "another architecture, ppc64"),
        (lambda core: patched(core, 4, "B", 1), "another architecture"),
        (lambda core: core[:100], "truncated within its headers"),
        (lambda core: core[:400], "(NT_FILE). It ends before any memory: `ulimit -c` was too low"),
        (lambda core: core.replace(b"ELIF", b"XXXX"), "has no note"),
        (lambda core: patched(core, core.index(b"CORE") + 8, "<Q", 2**60), "claims to have"),
        (lambda core: patched(core, core.index(b"CORE") + 8, "<Q", 1000), "cut short"),
        (lambda core: patched(core, 64 + 2 * 56 + 16, "<Q", HEAP), "segments overlap"),
        (lambda core: core.replace(b"libc10.so", b"libxyz.so"), "there is no torch in"),
        (lambda core: core.replace(b"10TensorImplE", b"10TensorImpxE"), "TensorImpl's vtable"),
    ],
)
def test_each_bad_file_has_its_own_message(process, dump, refusal, change, message):
    assert message in refusal("--core", dump(change(process.core())))


def test_paths_that_are_no_files(tmp_path, refusal):
    os.mkfifo(tmp_path / "pipe")
    assert "does not exist" in refusal("--core", tmp_path / "absent")
    assert "not a regular file" in refusal("--core", tmp_path / "pipe")


def test_a_tilde_is_the_home_folder(dump, cli, monkeypatch):
    monkeypatch.setenv("HOME", str(dump().parent))
    assert cli("scan", "--core=~/core")[0] == 0


def test_there_must_be_one_target(refusal):
    assert "--core --pid is required" in refusal()
    with pytest.raises(TypeError, match="either core= or pid="):
        layout.scan(core="core", pid=1)


def test_more_segments_than_the_header_can_count(process, dump, sim):
    process.add(sim.empty((2,)))
    core = process.core()
    core = patched(patched(core, 56, "<H", 0xFFFF), 40, "<Q", len(core)) + struct.pack(
        "<44xI16x", 5
    )
    assert len(layout.scan(core=dump(core)).tensors) == 1


def test_a_truncated_core_gives_what_is_left(process, dump, sim, cli):
    tensors = [sim.empty((2,)), sim.empty((3,))]
    first = process.add(tensors[0])
    kept = len(process.core())
    second = process.add(tensors[1])
    core = dump(process.core()[:kept])
    scan = layout.scan(core=core)
    assert [tensor.address for tensor in scan.tensors] == [first]
    assert scan.missing_bytes == len(process.core()) - kept
    status, out, _ = cli("scan", "--core", core)
    assert (status, "the core is truncated" in out) == (1, True)
    with pytest.raises(layout.MemoryFault, match="truncated, and has lost"):
        layout.read(second, core=core)


def test_a_tensor_whose_storage_was_cut_off_is_still_listed(process, dump, sim):
    address = process.add(sim.empty((2,)))
    storage = process.field(address, "TensorImpl", "storage_")
    (tensor,) = layout.scan(core=dump(process.core()[: storage - HEAP - len(process.heap)])).tensors
    assert (tensor.sizes, "unreadable" in tensor.problems[0]) == ((2,), True)


def test_a_core_without_private_memory_names_the_filter(process, dump, refusal):
    loads = [load._replace(data=b"") if load.flags == RW else load for load in process.loads()]
    assert "bit 0 of /proc/PID/coredump_filter" in refusal("--core", dump(process.core(loads)))


def test_data_that_was_kept_out_of_a_core_is_told_from_data_that_is_gone(process, dump, sim):
    address, data = process.add(sim.empty((2,))), 2 * HEAP
    storage = process.field(address, "TensorImpl", "storage_")
    process.field(storage, "StorageImpl", "data_ptr_.ptr_.data_", data)
    (tensor,) = layout.scan(core=dump()).tensors
    assert "no longer mapped" in tensor.problems[0]

    core = dump(process.core([*process.loads(), Load(data, 2**20, RW, b"")]))
    reading, scan = layout.read(address, core=core), layout.scan(core=core)
    assert (reading.problems, scan.tensors[0].problems) == ((), ())
    assert "although the process had it mapped" in reading.notes[-1]
    assert "MADV_DONTDUMP" in reading.notes[-1]
    assert scan.notes[0].startswith("1,048,576 bytes that could hold tensors were not searched")


def test_a_heap_in_a_mapped_file_is_searched(process, dump, sim):
    address = process.add(sim.empty((2,)))
    process.files.append(File(HEAP, HEAP + PAGE, 0, "/mnt/huge/tcmalloc.a1b2 (deleted)"))
    core = dump(process.core([*process.loads(), Load(2 * HEAP, 8, RW, bytes(8))]))
    assert [tensor.address for tensor in layout.scan(core=core).tensors] == [address]


def test_no_such_process(refusal):
    assert "no such process" in refusal("--pid", 2**22 + 1)  # Above the kernel's highest.


def test_a_process_without_torch(idle, refusal):
    assert f"there is no torch in process {idle.pid}" in refusal("--pid", idle.pid)


def test_a_process_that_has_exited(idle, refusal):
    idle.kill()
    os.waitid(os.P_PID, idle.pid, os.WEXITED | os.WNOWAIT)
    assert "it has exited" in refusal("--pid", idle.pid)


def test_no_permission(idle):
    idle.stdin.write(b"\n")
    idle.stdout.readline()
    script = """if True:
        import os, sys
        from layout.cli import main
        main(["scan", "--core", os.devnull])  # Import everything while the files can be read.
        if os.getuid() == 0:
            os.setuid(65534)
        sys.exit(main(["scan", "--pid", sys.argv[1]]))
    """
    done = subprocess.run([sys.executable, "-c", script, str(idle.pid)], capture_output=True)
    assert done.returncode == 2
    assert b"no permission to read process" in done.stderr


def test_a_core_from_another_machine_needs_its_library(process, dump, refusal, tmp_path):
    core = dump()
    (tmp_path / "copy").mkdir()
    folder = (tmp_path / "torch").rename(tmp_path / "copy/torch")
    message = refusal("--core", core)
    assert "(torch 2.13.0), which is not on this machine" in message
    assert "--library" in message
    for library in (folder / "lib/libc10.so", folder / "lib", folder, folder.parent):
        assert layout.scan(core=core, library=library).release.name == "2.13"


def test_another_build_is_refused(process, dump, refusal, tmp_path):
    core, other = dump(), MadeUpProcess(tmp_path / "other", "2.9").library
    assert "its build ID is" in refusal("--core", core, "--library", other, "--torch", "2.9")
    assert "not an x86-64 or aarch64 Linux library" in refusal(
        "--core", core, "--library", __file__
    )
    other.replace(process.library)
    assert "is not the libc10 that" in refusal("--core", core)


def test_without_a_build_id_the_headers_are_compared(process, dump, refusal):
    core = dump(process.core().replace(b"GNU\0", b"XYZ\0"))
    assert "its headers differ" in refusal("--core", core)


def test_without_headers_the_segments_are_compared(process, dump, refusal):
    core = dump(process.core(process.loads(with_headers=False)))
    assert "matched only by the sizes" in layout.scan(core=core).notes[0]
    library = process.library.read_bytes()
    process.library.write_bytes(patched(library, 64 + 56 + 32, "<Q", PAGE))
    assert "segments have other sizes" in refusal("--core", core)


@pytest.mark.parametrize("page", [2**12, 2**14, 2**16])
@pytest.mark.parametrize("dumped", [0, 2**12, 2**16], ids=["none", "4 KiB", "a page"])
def test_pages_of_any_size(dump, sim, tmp_path, page, dumped):
    """The library's constants end at 4 KiB, so a larger page has more of the file behind them."""
    process = MadeUpProcess(tmp_path, page=page)
    address = process.add(sim.tensor([1.0, 2.0]))
    text, *others = process.loads()
    core = dump(process.core([text._replace(data=text.data[:dumped]), *others]))
    assert [(t.address, t.problems) for t in layout.scan(core=core).tensors] == [(address, ())]
    assert layout.read(address, core=core).values.tolist() == [1, 2]


def test_an_unknown_build_goes_by_the_version_beside_it(dump, refusal, tmp_path):
    core = dump(MadeUpProcess(tmp_path, build_id="ab" * 20).core())
    assert "Name the release with --torch" in refusal("--core", core)
    assert layout.scan(core=core, release="2.9").release.name == "2.9"
    (tmp_path / "torch/version.py").write_text("__version__ = '2.11.0+cu128'")
    assert layout.scan(core=core).release.name == "2.11"
    (tmp_path / "torch/version.py").write_text("__version__ = '2.12.0.dev20260101'")
    assert layout.scan(core=core).release.name == "2.12"
    (tmp_path / "torch/version.py").write_text("__version__ = '1.9.0'")
    assert "give --torch" in refusal("--core", core)
    for other in ("2.13@macos-arm64", "2.13@darwin"):
        assert "is from linux-x86_64" in refusal("--core", core, "--torch", other)
    (tmp_path / "torch/version.py").write_text("__version__ = '2.6.0a0+ecf3bae40a.nv25.01'")
    scan = layout.scan(core=core)
    assert (scan.release.name, "nothing here can confirm" in scan.notes[0]) == ("2.6", True)


def test_an_override_that_contradicts_the_library_is_noted(dump):
    assert (
        "has torch 2.13.0, but was read as 2.9" in layout.scan(core=dump(), release="2.9").notes[0]
    )
    assert layout.scan(core=dump(), release="2.13").notes == ()


def test_text_from_the_core_cannot_drive_a_terminal(dump, refusal):
    file = File(HEAP, HEAP + PAGE, 0, "/\x1b]0;owned\x07/libc10.so")
    message = refusal(
        "--core",
        dump(core_bytes([Load(HEAP, PAGE, RW, b""), Load(2 * HEAP, 8, RW, bytes(8))], [file])),
    )
    assert "\\x1b]0;owned\\x07" in message


def test_a_core_cannot_make_us_read_a_file_that_it_names(process, dump, sim, tmp_path):
    (tmp_path / "secret").write_bytes(b"secret!!" * PAGE)
    process.files.append(File(PAGE, 2 * PAGE, 0, str(tmp_path / "secret")))
    address = process.add(sim.empty((2,)))
    storage = process.field(address, "TensorImpl", "storage_")
    process.field(storage, "StorageImpl", "data_ptr_.ptr_.data_", PAGE)
    reading = layout.read(address, core=dump())
    assert reading.values is None
    assert reading.notes[-1].endswith(f"of {tmp_path}/secret")
