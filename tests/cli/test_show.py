import json
import re
import subprocess
import sys

import pytest

import layout


def shown(cli, *argv):
    status, out, err = cli("show", *argv, "--torch", "2.13", "--json")
    assert (status, err) == (0, "")
    return json.loads(out)


@pytest.mark.parametrize(
    "argv",
    [
        ["2,3,4"],
        ["2x3x4"],
        ["2", "3", "4"],
        ["2 3 4"],
        ["(2, 3, 4)"],
        ["[2,", "3,", "4]"],
        ["torch.Size([2, 3, 4])"],
        [" 2 \N{MULTIPLICATION SIGN} 3 \N{MULTIPLICATION SIGN} 4\r\n"],
    ],
)
def test_one_shape_however_it_is_spelled(cli, argv):
    report = shown(cli, *argv)
    assert (report["sizes"], report["strides"]) == ([2, 3, 4], [12, 4, 1])
    assert (report["schema"], report["release"]) == (1, "2.13")


@pytest.mark.parametrize(
    ("argv", "key", "value"),
    [
        (["()"], "sizes", []),
        (["torch.Size([])"], "numel", 1),
        (["(5,)"], "sizes", [5]),
        (["0x3"], "sizes", [0, 3]),
        (["n=8,3"], "sizes", ["n", 3]),
        (["4,4", "--strides", "0,1"], "strides", [0, 1]),
        (["2,3,4,5", "--memory-format", "torch.channels_last"], "strides", [60, 1, 15, 3]),
        (["2", "--device", "cuda:1"], "device", "cuda:1"),
        *((["2", "--dtype", name], "dtype", "float32") for name in ("float", "torch.float32")),
        (["2", "--dtype", "half"], "dtype", "float16"),
        (["2", "--dtype", "bf16"], "dtype", "bfloat16"),
        (["idx0=8,idx0"], "sizes", ["idx0", "idx0"]),
        *(([word], "sizes", list("BCHW")) for word in ("BxCxHxW", "BXCXHXW", "B x C x H x W")),
        (["bxcxhxw"], "sizes", list("bchw")),
        (["Bx3x32"], "sizes", ["B", 3, 32]),
        (["8xHxW=4"], "sizes", [8, "H", "W"]),
        *(([word], "sizes", [word]) for word in ("max_len", "MAX_LEN", "pixels", "x", "idx")),
        (["maxLen,3"], "sizes", ["maxLen", 3]),
        *(([word], "sizes", [3, 224, 224]) for word in ("3,224,224", "3 224 224", "3,224, 224")),
        (["1_000_000"], "sizes", [10**6]),
        (["2,3", "--offset", "5"], "storage_offset", 5),
        (["n=8,3", "--offset", "5"], "storage_offset", 5),
        (["1000000,1000000,1000000"], "numel", 10**18),
    ],
)
def test_options(cli, argv, key, value):
    assert shown(cli, *argv)[key] == value


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        ([""], "a scalar's shape is written ()"),
        (["2,,3"], "not a whole number"),
        *(
            ([word], f"{word!r} could be one symbol or two dimensions")
            for word in ("batchx3", "nxm", "batchxseq", "batchxC", "rowsxcolsxdepth")
        ),
        (["1,000,000"], "could be one number, or 3 dimensions. Write 1_000_000"),
        (["1", "000"], "1 000 is ambiguous"),
        (["(32, 1,024)"], "1,024 is ambiguous"),
        (["8x50,257"], "50,257 is ambiguous"),
        (["n=4,096"], "4,096 is ambiguous"),
        (["4,4", "--strides", "1,000", "1"], "1,000 is ambiguous"),
        (["0xff"], "hexadecimal"),
        (["10\N{SUPERSCRIPT SIX}"], "has a power"),
        (["(None, None, 3)"], "not a whole number"),
        (["2", "--offset", "-1"], "cannot be negative"),
        (["2", "--offset", 2**61 - 1], "64-bit"),
        (["2,2", "--strides", "-1,1"], "negative stride"),
        (["2,3", "float32"], "did you mean --dtype float32"),
        (["2,3", "channels_last"], "did you mean --memory-format"),
        (["0x100,0x20"], "hexadecimal"),
        (["--strides", "3,1", "2,3"], "put it first"),
        (["2", "--device", "gpu"], "choose from cpu, cuda, meta"),
        (["2.5"], "not a whole number"),
        (["-1,3"], "negative"),
        (["9" * 20], "64-bit"),
        (["4611686018427387904,4"], "overflow"),
        ([",".join("1" * 65537)], "65,536"),
        (["2", "--dtype", "flaot"], "did you mean float"),
        (["2,3", "--memory-format", "channels_last"], "rank 4"),
        (["2,3", "--strides", "1"], "strides"),
        (["2", "--torch", "9"], "Supported: 1.13"),
        (["2", "--html", "no/such/folder.html"], "there is no folder"),
        (["2", "--html", "~nobody-at-all/page.html"], "there is no folder"),
        ([], "required"),
    ],
)
def test_bad_input_gets_a_message(cli, argv, message):
    status, out, err = cli("show", *argv)
    assert (status, out) == (2, "")
    assert message in err


def test_an_offset_makes_the_storage_larger(cli):
    assert shown(cli, "2,3", "--offset", "5")["storage"]["nbytes"] == 4 * (5 + 6)
    assert shown(cli, "n=8,3", "--offset", "5")["storage"]["nbytes"] == "12*n + 20"


def test_it_ends_with_what_explain_finds(cli, sim, tmp_path):
    argv = ("4,3", "--strides", "1,1", "--offset", "100000")
    twin = sim.empty(100_006).as_strided((4, 3), (1, 1), 100_000)
    findings = layout.explain(twin).findings
    assert [each.kind for each in findings] == ["overlap", "pins storage", "not contiguous"]
    assert shown(cli, *argv)["findings"] == [each.to_dict() for each in findings]
    cli("show", *argv, "--html", tmp_path / "page.html")
    assert findings[0].text in (tmp_path / "page.html").read_text("utf-8")
    status, out, _ = cli("show", *argv)
    assert (status, out.split("\n\n")[-1].split()) == (0, " ".join(map(str, findings)).split())


@pytest.mark.parametrize("release", ["1.13", "2.1", "2.16"])
@pytest.mark.parametrize("shape", ["2,3,4", "batch=8,1,1,1,1,1,3", ",".join("1" * 300)])
def test_it_fits_80_columns(cli, release, shape):
    status, out, _ = cli("show", shape, "--torch", release, "--explain")
    assert status == 0
    assert out.startswith(f"torch {release}: ")
    assert max(map(len, out.splitlines())) <= 80
    assert "\x1b" not in out


def test_the_map_has_every_byte_of_the_tensor_at_its_offset(sim):
    t = sim.empty((1, 2, 3, 4, 5, 6, 7))
    _, own, *others = str(layout.inspect(t)).split("\n\n")
    seen = {}
    for offset, pairs in re.findall(r"(?m)^ *(\d+)  ((?:[0-9a-f]{2}\b ?)+)", own):
        seen |= dict(enumerate(bytes.fromhex(pairs), int(offset)))
    assert seen == dict(enumerate(bytes(t)))
    for text in ("outOfLineStorage_ ->", "inlineStorage_[1] (dead)", "(padding)", "numel_ = 5040"):
        assert text in own
    assert [part.split(" at ")[0] for part in others] == [
        "sizes and strides[]",
        "StorageImpl",
        "VersionCounter",
    ]


def test_problems_come_last_and_names_cannot_drive_the_terminal(sim):
    t = sim.empty((2, 3))
    t.raw.numel_ = 7
    assert str(layout.inspect(t)).splitlines()[-1].startswith("PROBLEM: stale numel")
    assert "\\x1b[2J" in str(layout.inspect(sim.symbol("\x1b[2J")))


def test_plain_show_imports_nothing_heavy():
    code = (
        "import sys; from layout.cli import main; main(['show', '2,3,4']);"
        "heavy = {'numpy', 'sympy', 'torch', 'jinja2', 'elftools'};"
        "sys.exit(' '.join(heavy & {*sys.modules}) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "TensorImpl at" in done.stdout
