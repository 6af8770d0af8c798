"""scan, on made-up cores whose every byte the test chooses."""

import json
import os
import pty
import subprocess
import sys

import pytest

import layout
from layout.abi import classes
from layout.api.targets import opened
from layout.decode.objects import decode_tensor
from layout.scanning import contents, search
from layout.sources.core_file import CoreFile
from tools.fuzzing.cores import HEAP, IMPOSTOR, OWN_TENSOR, MadeUpProcess

RANK = "sizes_and_strides_.size_"


@pytest.mark.parametrize("release", layout.releases(), ids=str)
def test_the_build_id_names_the_release(release, tmp_path):
    process = MadeUpProcess(tmp_path, release.name)
    with layout.Simulator(release) as sim:
        address = process.add(sim.empty((2, 3), "int16", device="cuda:1"))
    (tmp_path / "core").write_bytes(process.core())
    scan = layout.scan(core=tmp_path / "core")
    assert scan.release.name == release.name
    assert [tensor[:7] for tensor in scan.tensors] == [
        (address, classes.TENSOR, (2, 3), (3, 1), "int16", "cuda:1", 12)
    ]


def test_json_has_the_fixed_keys_and_counts_a_shared_storage_once(process, dump, sim, cli):
    base = sim.empty((4, 5))
    addresses = [process.add(base), process.add(base.transpose(0, 1))]
    process.add(sim.empty((1000,), device="meta"))
    status, out, err = cli("scan", "--core", dump(), "--json")
    report = json.loads(out)
    assert (status, err) == (0, "")
    assert (report["schema"], report["release"], report["storage_bytes"]) == (1, "2.13", 80)
    keys = ("address", "sizes", "strides", "dtype", "device")
    assert [[tensor[key] for key in keys] for tensor in report["tensors"][:2]] == [
        [addresses[0], [4, 5], [5, 1], "float32", "cpu"],
        [addresses[1], [5, 4], [1, 5], "float32", "cpu"],
    ]
    assert report["storages"][0]["tensors"] == addresses
    assert report["totals"]["dtype"] == [{"value": "float32", "tensors": 3, "storage_bytes": 80}]
    scan = layout.scan(core=dump())
    assert report == {"schema": 1, **scan.to_dict()}
    for key in ("tensors", "storages"):
        assert report[key] == json.loads(json.dumps([row._asdict() for row in getattr(scan, key)]))


def test_two_storages_over_the_same_bytes_are_counted_once(process, dump, sim):
    tensors = [sim.empty((10,)), sim.empty((10,))]
    first, second = (process.field(process.add(t), "TensorImpl", "storage_") for t in tensors)
    data = process.field(first, "StorageImpl", "data_ptr_.ptr_.data_")
    process.field(second, "StorageImpl", "data_ptr_.ptr_.data_", data + 8)
    assert layout.scan(core=dump()).storage_bytes == 48


def test_the_overview_puts_the_largest_first_and_flags_a_pin(process, dump, sim, cli):
    tensors = [sim.empty((3,), "int64"), sim.empty((2**15,))]
    tensors[1].set_sizes_contiguous([2])
    small, pin = map(process.add, tensors)
    status, out, _ = cli("scan", "--core", dump())
    assert status == 0
    assert "2 tensors over 2 storages, holding 128.0 KiB" in out
    lines = f"{pin:#x}  float32, sizes (2,)  PINS", f"{small:#x}  int64, sizes (3,)\n"
    assert out.index(lines[0]) < out.index(lines[1])
    assert out == f"{layout.scan(core=dump())}\n"
    listing = cli("scan", "--core", dump(), "--all")[1]
    assert "float32 on cpu, sizes (2,), strides (1,)  PINS" in listing
    assert (layout.scan(core=dump()).resident_bytes, "resident" in out) == (None, False)


def test_no_tensors_is_an_answer(dump, cli):
    assert "0 tensors over 0 storages" in cli("scan", "--core", dump())[1]
    assert json.loads(cli("scan", "--core", dump(), "--json")[1])["tensors"] == []


def test_symbolic_sizes_are_not_numbers(process, dump, sim):
    process.add(sim.empty((sim.symbol("s0", hint=4), 3), device="meta"))
    (tensor,) = layout.scan(core=dump()).to_dict()["tensors"]
    assert (tensor["sizes"], tensor["nbytes"], tensor["problems"]) == (["symbolic", 3], None, [])


@pytest.mark.parametrize(
    "edits",
    [
        {"combined_refcount_": 1 << 32},
        {"combined_refcount_": 0x31},
        {"combined_refcount_": HEAP + 0x1234_5678},
        {"key_set_": 0, "data_type_": 999},
        {"storage_": HEAP, "version_counter_": 0},
    ],
    ids=["weakly held", "malloc's size", "a pointer", "no tags", "no links"],
)
def test_remains_are_rejected_and_counted(process, dump, sim, edits):
    address = process.add(sim.empty((2,)))
    for path, value in edits.items():
        process.field(address, "TensorImpl", path, value)
    scan = layout.scan(core=dump())
    assert (scan.tensors, scan.rejected) == ((), 1)


@pytest.mark.parametrize(
    ("edits", "rejected"),
    [({}, 0), ({"pyobj_interpreter_": 0x51}, 1), ({RANK: HEAP}, 1)],
    ids=["49 references", "the next chunk's size", "a new owner's data"],
)
def test_a_chunk_size_is_not_taken_for_an_old_strong_count(dump, tmp_path, edits, rejected):
    """These remains were seen in a real process."""
    process = MadeUpProcess(tmp_path, "1.13")
    with layout.Simulator("1.13") as sim:
        address = process.add(sim.empty((11, 13)))
    for path, value in {"refcount_": 0x31, **edits}.items():
        process.field(address, "TensorImpl", path, value)
    assert layout.scan(core=dump(process.core())).rejected == rejected


@pytest.mark.parametrize(
    ("path", "value", "problem"),
    [
        (RANK, 2**60, "not believable"),
        (RANK, 7, "unreadable"),
        ("storage_", 0xDEAD0000, "unreadable"),
        ("numel_", 5, "stale numel"),
        ("storage_offset_", 2**62, "outruns"),
        ("data_type_", 999, "not the number of a dtype"),
    ],
)
def test_a_damaged_tensor_is_listed_with_its_problem(process, dump, sim, cli, path, value, problem):
    address = process.add(sim.empty((2,)))
    process.field(address, "TensorImpl", path, value)
    (tensor,) = layout.scan(core=dump()).tensors
    assert problem in " ".join(tensor.problems)
    status, out, _ = cli("scan", "--core", dump())
    assert status == 1
    assert f"PROBLEM at {address:#x}" in out


@pytest.mark.parametrize("release", ["2.1", "2.13"])
def test_scan_flags_whatever_read_flags(release, tmp_path):
    """One word of all that a tensor leads to is overwritten at a time, in many tensors at once."""
    process, addresses = MadeUpProcess(tmp_path, release), []
    with layout.Simulator(release) as sim:
        kept = [sim.empty((2, 3))]
        base = process.add(kept[0])
        for word in range(1000):
            for value in (0, 7, 0x0707070707070707, 0xDEAD0000, -(2**63), -1):
                kept.append(sim.empty((2, 3)))
                addresses.append(process.add(kept[-1]))
                process.add_autograd(addresses[-1], base=base, has_grad_fn=True)
                words = range(addresses[-1], HEAP + len(process.heap), 8)
                process.write(words[word], [value])
            if word == len(words) - 1:
                break
    (tmp_path / "core").write_bytes(process.core())
    found = {t.address: t.problems for t in layout.scan(core=tmp_path / "core").tensors}
    with opened(tmp_path / "core", None, None, None) as source:
        due = {at: decode_tensor(source, at).problems for at in [base, *addresses] if at in found}
    assert found == due
    assert len(due) > len(addresses) - 20  # Those without a vptr or a count are no tensors.
    assert sum(map(bool, due.values())) > 100


def test_a_class_is_judged_by_its_ancestors_and_not_by_its_name(process, dump, sim):
    address = process.add(sim.empty((2,)))
    process.field(address, "TensorImpl", "vptr", process.vptrs[OWN_TENSOR])
    assert layout.read(address, core=dump()).problems == ()
    process.field(address, "TensorImpl", "vptr", process.vptrs[IMPOSTOR])
    (problem,) = layout.read(address, core=dump()).problems
    assert problem == f"TensorImpl.vptr is the vtable of a {IMPOSTOR}"


def test_top_says_how_many_rows_a_table_has(process, dump, sim, cli):
    tensors = [sim.empty((100 + n,)) for n in range(13)]
    for tensor in tensors:
        process.add(tensor)
    usual, whole = (cli("scan", "--core", dump(), *top)[1] for top in ((), ("--top", 13)))
    assert ("... 3 more; --top 13 shows all" in usual, "(100,)" in usual) == (True, False)
    assert ("more" in whole, whole.count("(100,)")) == (False, 2)
    assert "at least 1" in cli("scan", "--core", dump(), "--top", 0)[2]


def test_the_data_of_a_large_storage_is_not_read(process, dump, sim, monkeypatch):
    for name, value in {"_CHUNK": 2**12, "_WORTH_SKIPPING": 2**12}.items():
        monkeypatch.setattr(search, name, value)
    tensors = [sim.empty((2**20,), "uint8"), sim.empty((3,))]
    first = process.add(tensors[0])
    storage, data = process.field(first, "TensorImpl", "storage_"), process.allocate(bytes(2**20))
    process.field(storage, "StorageImpl", "data_ptr_.ptr_.data_", data)
    process.field(storage, "StorageImpl", "data_ptr_.ptr_.ctx_.pointer", data)
    behind, fill, reads = process.add(tensors[1]), CoreFile.fill, []

    def counted_fill(core, address, words):
        reads.append(words.nbytes if address >= data else 0)
        return fill(core, address, words)

    monkeypatch.setattr(CoreFile, "fill", counted_fill)
    assert [tensor.address for tensor in layout.scan(core=dump()).tensors] == [first, behind]
    assert sum(reads) < 2**18


@pytest.mark.parametrize(
    ("path", "values", "listed", "has_problem"),
    [
        ("numel_", [2], True, False),
        ("numel_", [6, 7], True, False),
        ("numel_", [5, 5], True, True),
        ("vptr", [0], False, False),
    ],
    ids=["finishes a change", "keeps changing", "stays damaged", "is freed"],
)
def test_a_running_process_is_read_again(
    process, dump, sim, monkeypatch, path, values, listed, has_problem
):
    address, values = process.add(sim.empty((2,))), iter(values)
    process.field(address, "TensorImpl", "numel_", 5)

    def run_on(seconds):
        process.field(address, "TensorImpl", path, next(values))
        dump()

    monkeypatch.setattr(CoreFile, "is_running", True)
    monkeypatch.setattr(contents.time, "sleep", run_on)
    found = [bool(tensor.problems) for tensor in layout.scan(core=dump()).tensors]
    assert found == ([has_problem] if listed else [])


def test_the_decoder_is_not_given_endless_work(process, dump, sim, monkeypatch):
    monkeypatch.setattr(contents, "_DECODER_BUDGET", 1000)
    tensors = [sim.empty((1,) * 100) for _ in range(5)]
    for tensor in tensors:
        process.add(tensor)
    scan = layout.scan(core=dump())
    assert [len(tensor.sizes) for tensor in scan.tensors] == [100, 0, 0, 0, 0]
    assert scan.notes[-1].startswith("4 more tensors")


def test_no_tensor_is_lost_at_the_edge_of_a_chunk_or_a_batch(process, dump, sim, monkeypatch):
    for name, value in {"_CHUNK": 512, "_BATCH": 3}.items():
        monkeypatch.setattr(search, name, value)
    tensors = [sim.empty((n,)) for n in range(1, 60)]
    expected = [(process.add(tensor), tensor.sizes(), ()) for tensor in tensors]
    assert [(t.address, t.sizes, t.problems) for t in layout.scan(core=dump()).tensors] == expected


def test_a_terminal_gets_a_progress_bar(dump):
    ours, terminal = pty.openpty()
    command = [sys.executable, "-m", "layout", "scan", "--core", dump(), "--json"]
    environment = os.environ | {"TERM": "xterm"}
    out = subprocess.check_output(command, stderr=terminal, env=environment)
    os.close(terminal)
    with open(ours, "rb", buffering=0) as screen:
        assert b"Searching" in screen.read(4096)
    assert json.loads(out)["schema"] == 1
