"""Each exercise passes a right solution, and fails typical wrong ones with a lesson."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from layout.exercises import EXERCISES

SOLUTIONS = Path(__file__).with_name("solutions")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def failures(name):
    """What each of the written tests says, if it fails. This spares starting a pytest."""
    tests = runpy.run_path(str(Path(f"test_{name}.py").absolute()))
    found = {}
    for title in [title for title in tests if title.startswith("test_")]:
        try:
            tests[title]()
        except pytest.fail.Exception as failure:
            found[title] = str(failure)
    return found


def solve(name, right="", wrong=""):
    text = (SOLUTIONS / f"{name}.py").read_text("utf-8")
    assert right in text
    Path(f"{name}.py").write_text(text.replace(right, wrong), "utf-8")


@pytest.mark.parametrize("name", EXERCISES)
def test_the_stub_fails_every_test_and_a_solution_none(cli, name):
    assert cli("exercise", name)[0] == 0
    unsolved = failures(name)
    assert len(unsolved) == Path(f"test_{name}.py").read_text("utf-8").count("def test_") >= 4
    assert all("is not written yet" in text for text in unsolved.values())
    solve(name)
    assert failures(name) == {}


WRONG = {
    "a stride of 0": ("strides", "max(size, 1)", "size", "sizes=(0, 0))", "0 counts as 1"),
    "column by column": ("strides", "reversed(sizes)", "sizes", "sizes=(2, 3))", "gives (3, 1)."),
    "no offset": ("strides", "storage_offset + ", "", "storage_offset=3)", "starts at the"),
    "size 1": ("contiguous", "size != 1 and ", "", "(sizes=(1,), strides=(0,))", "may be anything"),
    "size 0": ("contiguous", "0 in sizes", "False", "(sizes=(0,), strides=(0,))", "no elements"),
    "gaps": ("contiguous", "!= expected", "< expected", "strides=(2,))", "row-major order needs 1"),
    "nothing returned": ("contiguous", "return False", "return", "returns None", "gives False"),
    "always merges": ("view", "runs[-1][1] == size * stride", "True", "(2, 2)", "cannot merge"),
    "never merges": ("view", "runs[-1][1] == size * stride", "False", "None", "the same places"),
    "size 1 in the way": ("view", "size == 1", "False", "(4, 1)", "never in the way"),
    "empty": ("view", "0 in sizes", "False", "ZeroDivisionError at line 15", "any strides will"),
    "memcpy overlaps": ("resize", "memmove(grown", "memcpy(grown", "old=6, new=7", "overlap"),
    "stale pointer": ("resize", "store(heap, union, grown)", "", "cannot be read", "realloc 112"),
    "a leak": ("resize", "heap.free(block)", "", "blocks of [96] bytes", "free the block"),
    "not zeroed": ("resize", "heap.memset(block, 0, 2 * new * WORD)", "", "unwritten", "memset"),
    "never shrinks": ("resize", "heap.realloc(block, 2 * new * WORD)", "block", "[112]", "[96]"),
    "pointer stored first": (
        "resize",
        "    heap.memcpy(block, union",
        "    store(heap, union, block)\n    heap.memcpy(block, union",
        "old=1, new=6",
        "The pointer is stored last",
    ),
    "the whole tag": ("symint", ">> 62 == 0b10", ">> 61 == 0b101", "0x8000_0000_0000_0000", "100"),
    "the sign bit": ("symint", ">> 62 == 0b10", ">> 63 == 1", "0xc000_0000_0000_0000", "110"),
    "48 bits": ("symint", "% 2**61", "% 2**48", "0xa001_0000_0000_0000", "every other one"),
    "off by one": ("symint", "value < -", "value <= -", f"value={-(2**62)},", "not below"),
    "signed": ("symint", "value % 2**64", "value", "value=-1,", "two's complement"),
    "two nodes": ("symint", "new_node(value)", "new_node(value) and new_node(value)", "nodes for"),
}


@pytest.mark.parametrize("row", WRONG.values(), ids=WRONG)
def test_a_typical_mistake_gets_its_smallest_case_and_the_reason(cli, row):
    name, right, wrong, *expected = row
    cli("exercise", name)
    solve(name, right, wrong)
    texts = failures(name).values()
    assert any(all(part in text for part in expected) for text in texts), "\n\n".join(texts)


@pytest.mark.parametrize(
    ("work", "message"),
    [
        ("def is_contiguous(:", "does not run: it raises SyntaxError"),
        ("x = 1\nimport nothing_here", "ModuleNotFoundError at line 2 of contiguous.py"),
        ("", "has no function called is_contiguous"),
        (None, "`c10-layout exercise contiguous` writes it"),
    ],
)
def test_work_that_cannot_be_graded_says_why(cli, work, message):
    cli("exercise", "contiguous")
    Path("contiguous.py").unlink()
    if work is not None:
        Path("contiguous.py").write_text(work)
    assert message in failures("contiguous")["test_sizes_of_one"]


def test_pytest_grades_without_torch_and_shows_only_the_lesson(cli, folder):
    cli("exercise", "contiguous")
    solve("contiguous", "size != 1 and ", "")
    (folder / "conftest.py").write_text("import sys\nsys.modules['torch'] = None\n")
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider"]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert (ended.returncode, "2 failed, 2 passed" in ended.stdout) == (1, True), ended.stdout
    assert "    is_contiguous(sizes=(1,), strides=(0,))\n\nYours returns False.\n" in ended.stdout
    assert "grading.py" not in ended.stdout


def test_no_work_is_ever_replaced_and_a_lost_file_comes_back(cli):
    cli("exercise", "view")
    tests = Path("test_view.py").read_text("utf-8")
    Path("view.py").write_text("mine")
    Path("test_view.py").unlink()
    status, out, _ = cli("exercise", " View.py")
    assert (status, out.splitlines()[:2]) == (
        0,
        ["Kept view.py as it is, since it was there already.", "Wrote test_view.py."],
    )
    assert (Path("view.py").read_text(), Path("test_view.py").read_text("utf-8")) == ("mine", tests)
    Path("test_view.py").write_text("mine too")
    cli("exercise", "view")
    assert Path("test_view.py").read_text() == "mine too"


def test_the_command_lists_and_corrects(cli, folder):
    listed = [line.split()[0] for line in cli("exercise")[1].splitlines() if line[:1].isalpha()]
    assert listed == [*EXERCISES]
    status, _, err = cli("exercise", "stride")
    assert (status, "did you mean strides" in err, list(folder.iterdir())) == (2, True, [])
