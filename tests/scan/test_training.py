"""scan of a real training job, against what torch says in that job."""

import json
import mmap
import re
from collections import Counter
from pathlib import Path

import pytest

import layout
from layout.sources.status import size_in

pytestmark = [pytest.mark.oracle, pytest.mark.needs("linux")]


def held_as(scan):
    return {total.value: total.storage_bytes for total in scan.totals["held_as"]}


def size_of(job, field):
    return size_in(Path(f"/proc/{job.pid}/status").read_text(), field)


def with_role(scan, role):
    return sorted(tensor.address for tensor in scan.tensors if tensor.role == role)


@pytest.mark.parametrize("kind", ["pid", "core"])
def test_roles_and_nodes_of_a_loop_that_keeps_its_losses_after_backward(job, kind):
    said = job("keep_losses", 3, True)
    target = job.target(kind)
    scan = layout.scan(**target)
    for role in ("parameter", "gradient", "graph"):
        assert with_role(scan, role) == sorted(said[role]), role
    assert scan.graph_nodes == said["graph_nodes"]
    assert sum(scan.graph_nodes.values()) > 300
    held = held_as(scan)
    assert (held["parameter"], held["gradient"]) == (said["model_bytes"], said["model_bytes"])
    assert held["python"] == said["python_bytes"]
    assert sum(held.values()) == scan.storage_bytes
    assert not any(tensor.problems for tensor in scan.tensors)

    weight = layout.read(said["parameter"][0], **target).autograd
    assert (weight.requires_grad, weight.is_leaf, weight.grad) == (True, True, said["gradient"][0])
    assert layout.read(said["graph"][0], **target).autograd.grad_fn == "NllLoss2DBackward0"


@pytest.mark.parametrize("kind", ["pid", "core"])
def test_frozen_parameters_are_parameters(job, kind):
    said = job("report")
    frozen, nbytes = job("keep_frozen")
    scan = layout.scan(**job.target(kind))
    assert with_role(scan, "parameter") == sorted(said["parameter"] + frozen)
    assert held_as(scan)["parameter"] == said["model_bytes"] + nbytes


def test_memory_that_is_in_no_tensor_is_shown(job, cli, tmp_path):
    path = tmp_path / "before.json"
    path.write_text(cli("scan", "--pid", job.pid, "--json")[1], "utf-8")
    job("keep_other_memory", 2**26)
    scan = layout.scan(pid=job.pid)
    pages = int(Path(f"/proc/{job.pid}/statm").read_text().split()[1])
    assert scan.resident_bytes == pytest.approx(pages * mmap.PAGESIZE, rel=0.02)
    assert scan.to_dict()["resident_bytes"] == scan.resident_bytes
    rest = (scan.resident_bytes - scan.storage_bytes) / 2**20
    assert f"resident in all. The {rest:.1f} MiB beyond the CPU's tensors may be" in str(scan)
    assert scan.since(path).resident_bytes == pytest.approx(2**26, rel=0.1)
    assert "in tensors or not: +6" in cli("scan", "--pid", job.pid, "--since", path)[1]


def test_a_healthy_loop_does_not_grow(job):
    before = layout.scan(pid=job.pid)
    job("reset")
    grown = layout.scan(pid=job.pid).since(before)
    assert (before.graph_nodes, grown.graph_nodes, any(grown.totals.values())) == ({}, {}, False)


def test_since_shows_what_losses_keep_before_backward(job, cli, tmp_path):
    first, path = job("keep_losses", 1, False), tmp_path / "before.json"
    path.write_text(cli("scan", "--pid", job.pid, "--json")[1], "utf-8")
    before = json.loads(path.read_text("utf-8"))["totals"]["held_as"]
    (saved,) = [total["storage_bytes"] for total in before if total["value"] == "c++"]
    assert saved > 4 * 9 * 50 * 4  # The log-softmax alone saves that much.

    second = job("keep_losses", 2, False)
    scan = layout.scan(pid=job.pid)
    grown = scan.since(path)
    assert grown.graph_nodes == Counter(second["graph_nodes"]) - Counter(first["graph_nodes"])
    assert {t.value: t.storage_bytes for t in grown.totals["held_as"]}["python"] == 2 * 4
    assert grown.totals["held_as"][0].value == "c++"
    assert grown.totals["held_as"][0].storage_bytes == pytest.approx(2 * saved, abs=64)
    out = cli("scan", "--pid", job.pid, "--since", path, "--top", 100)[1]
    assert re.search(r"\+2  NllLoss2DBackward0\n", out)
    assert ("parameter", 0) in [(t.value, t.storage_bytes) for t in grown.totals["held_as"]]
    assert "  parameters\n" not in out  # Only saved views of them were added.
    nodes = sum(second["graph_nodes"].values())
    assert f"saved tensors are; {nodes:,} graph nodes are alive" in str(scan)


def test_a_deep_graph_that_no_tensor_leads_to(job):
    job("keep_only_a_deep_graph", 10_000)
    assert layout.scan(pid=job.pid).graph_nodes == {"NegBackward0": 10_000, "AccumulateGrad": 1}


def test_a_busy_loop_raises_no_alarm(job, cli):
    job("train_until_told")
    try:
        assert [cli("scan", "--pid", job.pid)[0] for _ in range(4)] == [0] * 4
    finally:
        job("reset")  # The loop takes this line as its signal.


def test_a_storage_counts_under_its_base(job):
    job("keep_weights_and_transposes")
    totals = {value: rest for value, *rest in layout.scan(pid=job.pid).totals["sizes"]}
    assert (totals[37, 41], totals[41, 37]) == ([16, 16 * 37 * 41 * 4], [16, 0])


def test_memory_that_is_not_torchs_own_is_named(job, tmp_path):
    addresses = job("keep_borrowed", str(tmp_path))
    scan = layout.scan(pid=job.pid)
    data = {each.tensors[0]: each.data for each in scan.storages if each.data != "allocated"}
    assert [data[address] for address in addresses] == ["foreign", "mapped", "emptied"]
    assert not any(tensor.problems for tensor in scan.tensors)
    foreign, mapped, emptied = scan.notes[-3:]
    assert "1 storage (64.0 KiB)" in foreign
    assert f"{tmp_path}/weights. Those mappings have 4.0 MiB" in mapped
    assert "FSDP" in emptied
    assert "FSDP" in layout.read(addresses[-1], pid=job.pid).problems[0]


def test_a_shared_file_is_searched_where_it_was_touched(job, tmp_path):
    leaf, pages = job("keep_a_tensor_in_a_mapped_file", str(tmp_path))
    reading = layout.read(leaf, pid=job.pid)
    job("copy", pages, reading.autograd.grad, len(reading.regions[0].data))
    scan = layout.scan(pid=job.pid)
    assert pages in [tensor.address for tensor in scan.tensors]
    assert f"not searched, the largest piece being in {tmp_path}/heap" in scan.notes[1]


def test_untouched_memory_stays_untouched(job):
    address = job("keep_untouched", 2**30)
    before = size_of(job, "VmPTE")
    scan = layout.scan(pid=job.pid)
    assert scan.storages[0].tensors == (address,)
    assert size_of(job, "VmPTE") - before < 2**16  # Reading every page would add 2 MiB.
    assert "resident in all. The CPU's tensors hold more" in str(scan)


def test_a_stray_vptr_is_no_node(job):
    job("keep_a_stray_vptr")
    assert "SinhBackward0" not in layout.scan(pid=job.pid).graph_nodes


def test_our_own_copies_never_look_like_tensors(job):
    first, *later = job("scan_itself", 4)
    assert first[0] > 500
    assert first[1:] == [{"AccumulateGrad": 500, "MulBackward0": 500}, True]
    assert later == [first] * 3
