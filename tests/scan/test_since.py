"""scan --since, on made-up cores and on files as other tools save them."""

import json
import re
from pathlib import Path

import pytest

import layout
from tools.fuzzing.cores import HEAP, RW, Load


@pytest.fixture
def save(cli, tmp_path):
    """Save the scan of a core, perhaps after `edit` has changed its JSON, and give the path."""

    def write(core, edit=lambda report: None):
        report = json.loads(cli("scan", "--core", core, "--json")[1])
        edit(report)
        path = tmp_path / "before.json"
        path.write_text(json.dumps(report), "utf-8")
        return path

    return write


def add_pins(process, sim, count):
    """Each uses 16 KiB of 128."""
    tensors = [sim.empty((2**15,)) for _ in range(count)]
    for tensor in tensors:
        tensor.set_sizes_contiguous([64, 64])
        process.add(tensor)
    return tensors


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_since_takes_the_json_of_the_first_release(process, dump, sim, cli, tmp_path, encoding):
    tensors = [sim.empty((2, 3)), sim.empty((2, 3)), sim.empty((5,))]
    for tensor in tensors:
        process.add(tensor)
    before = tmp_path / "before.json"
    before.write_text(Path(__file__).with_name("released.json").read_text("utf-8"), encoding)
    grown = layout.scan(core=dump()).since(before)
    assert grown.totals["sizes"] == [((2, 3), 1, 24), ((5,), 1, 20), ((7,), -1, -28)]
    assert ("role" in grown.totals, grown.graph_nodes) == (False, None)
    status, out, _ = cli("scan", "--core", dump(), "--since", before)
    assert (status, "Since the earlier scan: +16 B, +1 tensor\n" in out) == (0, True)
    report = json.loads(cli("scan", "--core", dump(), "--since", before, "--json")[1])
    assert report["since"] == json.loads(json.dumps(grown.to_dict()))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "No such file"),
        ("torch 2.13, core", "is not JSON"),
        ("[]", "is not a report"),
        ('{"address": 1}', "is not a report"),
        ('{"totals": {"device": [{"value": "cpu"}]}}', "is not a report"),
    ],
)
def test_since_refuses_other_files(dump, cli, tmp_path, text, message):
    if text:
        (tmp_path / "before").write_text(text, "utf-8")
    status, out, err = cli("scan", "--core", dump(), "--since", tmp_path / "before")
    assert (status, out, message in err) == (2, "", True)


def test_views_that_pin_their_storages_are_named(process, dump, sim, cli, save):
    kept = [*add_pins(process, sim, 2), sim.empty((64, 64))]
    earlier, before = layout.scan(core=dump()), save(dump())
    kept += add_pins(process, sim, 3)
    process.add(kept[2])
    now = layout.scan(core=dump())
    assert now.since(before) == now.since(earlier)
    assert now.since(before).pinned == [((64, 64), 3, 3 * 2**17)]
    out = cli("scan", "--core", dump(), "--since", before)[1]
    assert re.search(r"pin their storages\n\+384.0 KiB +\+3  \(64, 64\)\n", out)
    assert "pin their" not in cli("scan", "--core", dump(), "--since", save(dump()))[1]
    assert now.since(save(dump(), lambda report: report.pop("tensors"))).pinned is None


def test_a_truncated_core_on_either_side_is_noted(process, dump, sim, cli, save):
    tensors = [sim.empty((2,)), sim.empty((3,))]
    process.add(tensors[0])
    kept = len(process.core())
    process.add(tensors[1])
    whole, cut = layout.scan(core=dump()), layout.scan(core=dump(process.core()[:kept]))
    assert whole.since(whole).notes == []
    assert "this core is truncated" in cut.since(whole).notes[0]
    before = save(dump(process.core()[:kept]))
    assert whole.since(before).notes == whole.since(cut).notes
    out = cli("scan", "--core", dump(), "--since", before)[1]
    assert "+12 B, +1 tensor\nnote: the earlier scan was of a truncated core" in out


def test_whatever_else_limited_the_earlier_scan_is_noted(process, dump, save):
    omitting = process.core([*process.loads(), Load(2 * HEAP, 2**20, RW, b"")])
    before = save(dump(omitting), lambda report: report["notes"].append("foreign: no limit"))
    assert layout.scan(core=dump(omitting)).since(before).notes == []
    (note,) = layout.scan(core=dump()).since(before).notes
    assert note.startswith("in the earlier scan, 1,048,576 bytes that could hold tensors were not")


def test_parameters_that_an_older_release_counted_otherwise_are_noted(process, dump, sim, save):
    tensor = sim.empty((2,))
    address = process.add(tensor)
    earlier, older = layout.scan(core=dump()), save(dump(), lambda r: r.pop("resident_bytes"))
    assert earlier.since(older).notes == []
    process.add_autograd(address)
    assert layout.scan(core=dump()).since(earlier).notes == []
    assert "frozen parameters" in layout.scan(core=dump()).since(older).notes[0]


@pytest.mark.parametrize("spelling", ["{}.0", "{}0e-1", '"{}"'])
def test_numbers_may_be_respelled(process, dump, sim, save, spelling):
    symbolic = sim.empty((sim.symbol("s0", hint=4), 3), device="meta")
    tensors = [sim.empty((1000, 2)), symbolic, *add_pins(process, sim, 1)]
    process.add(tensors[0])
    process.add(tensors[1])
    before = save(dump())
    text = re.sub(
        r"(?<=[ \[])[1-9]\d*(?=[,\]}])", lambda n: spelling.format(n[0]), before.read_text()
    )
    assert f"[{spelling.format(1000)}, " in text
    before.write_text(text)
    grown = layout.scan(core=dump()).since(before)
    assert (any(grown.totals.values()), grown.pinned, grown.notes) == (False, [], [])


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda report: report["totals"]["sizes"][0].update(value=[2.5]), "2.5 stands where"),
        (lambda report: report["totals"]["sizes"][0].update(value="2 3"), "no list of sizes"),
        (lambda report: report["totals"]["dtype"][0].update(value=[1]), "[1] is no dtype"),
        (lambda report: report["totals"]["dtype"][0].update(storage_bytes=1e20), "1e+20 stands"),
        (lambda report: report["totals"]["dtype"][0].update(tensors=True), "True stands"),
        (lambda report: report["totals"]["sizes"].pop(), "as if rows were cut out"),
        (lambda report: report.update(schema=2), "it has schema 2"),
    ],
)
def test_a_file_whose_figures_were_lost_is_refused(process, dump, sim, cli, save, edit, cause):
    process.add(sim.empty((2, 3)))
    status, out, err = cli("scan", "--core", dump(), "--since", save(dump(), edit))
    assert (status, out, cause in err) == (2, "", True)
