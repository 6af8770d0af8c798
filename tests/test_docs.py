"""The snippets of the README and of docs/ run, and print what they show."""

import doctest
import re
import shlex
import shutil
from pathlib import Path

import pytest

import layout
from layout.abi import catalog
from layout.cli import COMMANDS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
INTERNAL = ("machine", "check", "MACHINE")


def snippets(page):
    return re.findall(r"^```(pycon|console)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def run_python(text, names, page):
    test = doctest.DocTestParser().get_doctest(text, names, page.name, str(page), 0)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    failed, attempted = runner.run(test, clear_globs=False)
    assert (failed, attempted > 0) == (0, True)
    names |= test.globs


def run_commands(text, cli):
    for run in re.split(r"^\$ ", text, flags=re.M)[1:]:
        command, _, shown = run.partition("\n")
        program, *argv = shlex.split(command, comments=True)
        assert program == "c10-layout"
        printed = "".join(cli(*argv)[1:]).strip()
        matches = doctest.OutputChecker().check_output(shown.strip(), printed, doctest.ELLIPSIS)
        assert matches, f"{command} printed:\n{printed}"


@pytest.mark.oracle
@pytest.mark.parametrize("page", list(filter(snippets, PAGES)), ids=lambda page: page.name)
def test_snippets(page, cli, capsys, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, text in snippets(page):
        if language == "pycon":
            run_python(text, names, page)
        else:
            capsys.readouterr()
            run_commands(text, cli)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^):#]+)[)#]", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page_and_the_reference_every_name():
    readme, reference = (ROOT / "README.md").read_text(), (ROOT / "docs/reference.md").read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
    names = [*layout.__all__, *COMMANDS]
    with layout.Simulator("2.13") as sim:
        values = (sim.sizes_and_strides(), sim.sym_int(), sim.sym_bool(), sim.sym_float())
        for each in (sim, sim.heap, *values, sim.storage(), sim.empty(0)):
            names += [name for name in dir(each) if name[0] != "_" and name not in INTERNAL]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", reference)] == []


def test_the_table_of_what_is_not_proven_names_all_that_the_output_marks():
    page = (ROOT / "docs/exactness.md").read_text("utf-8")
    table = page.partition("What is not proven")[2].partition("\n## ")[0]
    marked = {what for rows in catalog.table("unproven").values() for what in rows}
    assert set(re.findall(r"`(.*?)`", table[table.index("|") :])) == {
        what.rpartition(".")[2] for what in marked
    }
