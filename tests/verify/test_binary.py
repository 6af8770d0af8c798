"""The binary check agrees with the real library, and goes red when either side is changed."""

import dataclasses
import re
import subprocess
import sys

import pytest

import layout
from layout.abi import versions
from layout.c10 import sym_int
from layout.c10.sizes_and_strides import SizesAndStrides
from layout.c10.storage_impl import Storage
from layout.c10.tensor_impl import TensorImpl
from layout.rules.constants import WORD
from layout.verify import binary, verify
from layout.verify.binary import real
from layout.verify.binary.steps import operations
from layout.verify.build import TorchBuild
from layout.verify.toolchain import ProbeError
from tests.verify import builds

pytestmark = pytest.mark.oracle


@pytest.fixture(scope="module")
def build():
    return TorchBuild.at(versions.installed_folder())


@pytest.fixture(scope="module")
def driver(build, tmp_path_factory):
    return real.driver(build, tmp_path_factory.mktemp("driver"))


def check(build, driver, steps=900):
    return binary.compare(driver, list(binary.episodes(build.release, steps)))


def test_ten_thousand_steps_of_a_seed_that_verify_does_not_use(build, driver):
    played = list(binary.episodes(build.release, seed=1))
    result = binary.compare(driver, played)
    assert (result.status, result.mismatches) == ("agree", ())
    steps = [step for episode in played for step in episode.steps]
    assert len(steps) == 10_000
    assert {step.operation for step in steps} == set(operations())
    assert sum(step.failing > 0 for step in steps) > 100


def test_a_preloaded_allocator_changes_nothing(build, driver, monkeypatch):
    monkeypatch.setenv("LD_PRELOAD", "libjemalloc.so.2")
    maps = "print(open('/proc/self/maps').read())"
    if "libjemalloc" not in subprocess.check_output([sys.executable, "-c", maps], text=True):
        pytest.skip("needs Debian's libjemalloc2")
    assert check(build, driver, 400).status == "agree"


def shrink_before_moving(self, old, new):
    block = self._reallocate(new)
    self.machine.heap.memmove(block + new * WORD, block + old * WORD, new * WORD)


def copy_only_four_sizes(self, old):
    heap, block = self.machine.heap, self.fields.outOfLineStorage_
    slots = self.address + self.struct["inlineStorage_"].offset
    heap.memcpy(slots, block, 4 * WORD)
    heap.memcpy(slots + 5 * WORD, block + old * WORD, 5 * WORD)
    heap.free(block)


def never_shrink(self, old, new):
    block = self.fields.outOfLineStorage_
    self.machine.heap.memmove(block + new * WORD, block + old * WORD, new * WORD)


def swap_two_flags(self, flags):
    a, b = "is_channels_last_", "is_contiguous_"
    for name, value in (flags | {a: flags[b], b: flags[a]}).items():
        setattr(self.fields, name, value)


@pytest.mark.parametrize(
    ("owner", "name", "mutant", "struct", "field"),
    [
        (SizesAndStrides, "_shrink_on_heap", shrink_before_moving, "SizesAndStrides", "(result)"),
        (SizesAndStrides, "_shrink_on_heap", never_shrink, "SizesAndStrides", "(calls)"),
        (
            SizesAndStrides,
            "_heap_to_inline",
            copy_only_four_sizes,
            "SizesAndStrides",
            "inlineStorage_[4]",
        ),
        (TensorImpl, "_store_flags", swap_two_flags, "TensorImpl", "is_contiguous_"),
        (Storage, "_set_flag", lambda *_: None, "StorageImpl", "size_bytes_is_heap_allocated_"),
    ],
)
def test_a_mutant_of_the_model_is_caught(
    build, driver, monkeypatch, owner, name, mutant, struct, field
):
    monkeypatch.setattr(owner, name, mutant)
    result = check(build, driver)
    assert result.status == "mismatch"
    mismatch = next(
        each for each in result.mismatches if (each.struct, each.field) == (struct, field)
    )
    assert mismatch.model != mismatch.real
    assert len(mismatch.steps) <= 4


def test_the_steps_of_a_mismatch_are_python_that_reproduces_it(build, driver, monkeypatch):
    refusing = sym_int._quotient

    def floor(a, b):
        refusing(a, b)  # What C++ leaves undefined stays so.
        return a // b

    monkeypatch.setitem(sym_int._ARITHMETIC, "div", ("floordiv", floor))
    mismatch = next(m for m in check(build, driver).mismatches if m.field == "data_")
    for expected in (mismatch.model, mismatch.real):
        with layout.Simulator(build.release) as sim:
            names = {"sim": sim}
            exec("\n".join(mismatch.steps), names)
            assert str(names[re.match(r"\w+", mismatch.steps[-1])[0]]) == expected
        monkeypatch.undo()


def test_a_header_that_behaves_differently_is_caught(tmp_path):
    folder = builds.copy_of_installed(tmp_path / "my torch", version="2.13.0")
    builds.patch(
        folder,
        "c10/core/impl/SizesAndStrides.h",
        {"stride_at_unchecked(0) = 1;": "stride_at_unchecked(0) = 2;"},
    )
    result = binary.check(TorchBuild.at(folder), tmp_path, steps=100)
    (mismatch,) = result.mismatches
    assert dataclasses.astuple(mismatch)[:4] == ("SizesAndStrides", "inlineStorage_[5]", "1", "2")
    assert len(mismatch.steps) == 1


@pytest.mark.parametrize(
    ("script", "ending"),
    [("kill -SEGV $$", "a crash: Segmentation fault"), ("exec sleep 9", "a hang")],
)
def test_a_crash_or_a_hang_is_reported_with_its_step(build, tmp_path, monkeypatch, script, ending):
    monkeypatch.setattr(real, "TIMEOUT", 2)
    fake = tmp_path / "driver"
    fake.write_text(f"#!/bin/sh\nulimit -c 0; echo ready\n{script}\n")
    fake.chmod(0o755)
    (mismatch,) = check(build, [fake], 100).mismatches
    assert (mismatch.real, len(mismatch.steps)) == (ending, 1)


def test_a_driver_that_cannot_start_says_why(build, tmp_path):
    fake = tmp_path / "driver"
    fake.write_text("#!/bin/sh\necho libgomp is missing >&2; exit 127\n")
    fake.chmod(0o755)
    with pytest.raises(ProbeError, match=r"did not start.*libgomp is missing"):
        check(build, [fake], 10)


def test_without_the_library_it_does_not_run(tmp_path):
    folder = builds.copy_of_installed(tmp_path / "torch", version="2.13.0", library=False)
    (result,) = verify(folder, checks=["binary"]).checks
    assert (result.status, result.summary) == ("not run", "there is no lib/libc10.so")
