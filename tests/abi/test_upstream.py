"""Each method is in the upstream file that a step names.

For another release: `python -m tests.abi.test_upstream FOLDER_OF_ITS_TORCH`.
"""

import re
import sys
from pathlib import Path

import pytest

import layout
from layout.abi import catalog
from layout.abi.upstream import upstream_file
from layout.verify.build import TorchBuild

CLASSES = ("SymInt", "SymBool", "SymFloat", "SizesAndStrides", "StorageImpl", "TensorImpl")
CLASSES += ("SymbolicShapeMeta", "ExtraMeta")
NOT_PYTORCHS = ("sim.heap.", "sim.from_torch", "Tensor::to_torch", "std::")


def marked_methods():
    """The C++ name in every mark of the model."""
    layout.Simulator("2.13").close()
    modules = [module for name, module in sys.modules.items() if name.startswith("layout.")]
    owners = {each for module in modules for each in [module, *classes_in(module)]}
    names = set()
    for owner in owners:
        for member in [getattr(owner, name, None) for name in dir(owner)]:
            function = getattr(member, "fget", member)
            if "frame" in getattr(getattr(function, "__code__", None), "co_freevars", ()):
                frame = function.__closure__[function.__code__.co_freevars.index("frame")]
                names.add((frame.cell_contents.cpp, owner))
    return {
        name.format(owner.__name__)
        for name, owner in names
        if name and ("{0}" not in name or is_concrete(owner))
    }


def classes_in(module):
    return [
        each
        for each in vars(module).values()
        if isinstance(each, type) and each.__module__ == module.__name__
    ]


def is_concrete(owner):
    return owner.__name__ in (*CLASSES[:4], CLASSES[6], "Tensor", "Storage", "Weak", "SymDimVector")


def has_body(header, method):
    """For each declaration of a method in its class, whether the definition comes with it."""
    owner, _, name = method.partition("(")[0].partition("::")
    text = re.sub(r"//.*|/\*[\s\S]*?\*/", "", header.read_text("utf-8"))
    start = re.search(rf"(class|struct) (C10_API )?{owner}\b[^;{{]*\{{", text)
    members, depth = "", 1
    for character in text[start.end() :] if start else "":
        depth -= character == "}"
        if not depth:
            break
        members += character if depth == 1 else ""
        depth += character == "{"
    declaration = rf"(?<![\w~]){re.escape(name)}\s*\((?:[^(){{}};]|\([^()]*\))*\)[\s\w&]*([{{;=:])"
    return {ending != ";" for ending in re.findall(declaration, members)}


def misplaced(build):
    """What the headers contradict. A wheel has no .cpp files, but it shows what is left to them."""
    wrong, seen = [], 0
    for method in sorted(marked_methods()):
        file = upstream_file(build.release, method)
        if not file.startswith("c10/"):
            continue
        header = (build.include / file).with_suffix(".h")
        if not header.exists():
            wrong.append(f"{method}: there is no {header.name}")
        elif method.partition("::")[0] in CLASSES and (bodies := has_body(header, method)):
            seen += 1
            if file.endswith(".h") not in bodies:
                wrong.append(f"{method} is not defined in {file}")
    assert seen > 80
    return wrong


@pytest.mark.oracle
def test_the_headers_agree_and_can_disagree(torch):
    folder = Path(torch.__file__).parent
    assert misplaced(TorchBuild.at(folder)) == []
    assert "SymInt::operator+ is not defined in c10/core/SymInt.cpp" in misplaced(
        TorchBuild.at(folder, "2.8")
    )


def test_every_method_that_is_pytorchs_has_a_file_and_every_entry_a_method():
    methods, release = marked_methods(), layout.release("2.13")
    homeless = {method for method in methods if not upstream_file(release, method)}
    assert {method for method in homeless if not method.startswith(NOT_PYTORCHS)} == set()
    entries = {each for listed in catalog.table("upstream").values() for each in listed}
    named = {re.split(r" @ |(?<=resize), ", entry)[0] for entry in entries}
    assert {name for name in named - methods if name.count("::") and name[-1] != ":"} == set()


def test_the_file_follows_the_release_and_the_branch():
    def file(release, *step):
        return upstream_file(layout.release(release), *step)

    assert file("2.8", "SymInt::operator+") == "c10/core/SymInt.cpp"
    assert file("2.9", "SymInt::operator+") == "c10/core/SymInt.h"
    resize = "2.13", "SizesAndStrides::resize"
    assert file(*resize, "grow on heap") == "c10/core/impl/SizesAndStrides.cpp"
    assert file(*resize, "resize inline") == "c10/core/impl/SizesAndStrides.h"
    assert file("2.13", "sim.transpose") == "aten/src/ATen/native/TensorShape.cpp"
    assert file("2.13", "sim.heap.malloc") == file("2.13", "") == ""


if __name__ == "__main__":
    sys.exit("\n".join(misplaced(TorchBuild.at(Path(sys.argv[1])))) or None)
