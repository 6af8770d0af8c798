"""Each memory bug of a real C++ operator is caught and rightly diagnosed; mended, it passes."""

import re
import subprocess
import sys

import pytest

from layout.testing import check_kernel

pytestmark = [pytest.mark.oracle, pytest.mark.needs("linux")]

TAIL, WHOLE = (5, 9), (4, 8)  # 45 floats end inside a vector of eight, and 32 do not.
SMALLER = "smaller shapes"

# The operator and the shape of `x`; then the argument, the first layout and the diagnosis.
BUGS = [
    ("loads_past_the_end", TAIL, 0, "page end", r"reads .* past the end of `x`"),
    ("loads_past_the_end", WHOLE, 0, SMALLER, r"\(4, 7\): it reads .* past the end of `x`"),
    ("loads_before_the_start", TAIL, 0, "page start", "reads 4 bytes before the start of `x`"),
    ("loads_past_its_own_block", TAIL, None, "page end", "24 bytes past the end of a block of 180"),
    ("stores_past_the_result", TAIL, None, "contiguous", "12 bytes past the end of `result`"),
    ("stores_past_a_temporary", TAIL, None, "contiguous", "12 bytes past the end of a block"),
    ("stores_a_row_too_many", TAIL, None, "contiguous", "crashes.* writes .* past the end of a"),
    ("loads_aligned", WHOLE, 0, "misaligned", "an aligned vector access to unaligned data"),
    ("multiplies_in_32_bits", TAIL, 0, "huge strides", "overflows 32 bits"),
    ("multiplies_in_32_bits", (2, 3), 0, "huge strides", "overflows 32 bits"),
    ("keeps_a_temporarys_pointer", TAIL, 0, "transposed", "reads a block .* has been freed"),
    ("has_no_tail_loop", WHOLE, 0, SMALLER, r"never wrote when `x` has shape \(4, 7\)"),
    ("squeezes_the_batch", WHOLE, 0, SMALLER, r"`result` has shape \(4,\), not \(4, 1\)"),
    ("divides_by_a_size", WHOLE, 0, SMALLER, r"shape \(4, 0\): it divides an integer by 0"),
    ("works_in_its_input", TAIL, 0, "contiguous", "writes to `x`, which its schema calls read-on"),
    ("aborts_on_gaps", TAIL, 0, "element gaps", "aborts .* its last output: unexpected stride"),
]


@pytest.mark.parametrize("bug", BUGS, ids=lambda bug: bug[0])
def test_a_bug_is_diagnosed(torch, cpp, caught, bug):
    name, shape, argument, layout, diagnosis = bug
    operator, x = getattr(cpp, name), torch.randn(shape)
    reference = (lambda x, mended: x * 2) if layout == SMALLER else None
    check_kernel(operator, (x, True), reference=reference, allow_refusals=False)
    error = caught(operator, (x, False), reference=reference)
    assert "found 1 problem in" in str(error)
    assert (error.failures[0].argument, error.failures[0].layout) == (argument, layout)
    assert all(re.search(diagnosis, each.text, re.S) for each in error.failures), error


def test_an_output_that_overlaps_the_input(torch, cpp, caught):
    b = torch.randn(8)
    check_kernel(cpp.reads_what_it_wrote, (b[:7], b[1:], True), allow_refusals=False)
    check_kernel(cpp.reads_what_it_wrote, (b[1:], b[:7]))  # It reads ahead of what it writes.
    (failure,) = caught(cpp.reads_what_it_wrote, (b[:7], b[1:])).failures
    assert (failure.argument, failure.layout) == (1, "shared storage")
    assert "when `out` overlaps `x`, as in the example; the sharing is the cause" in failure.text


def test_a_backward_pass_in_cpp_that_writes_its_incoming_gradient(torch, cpp, caught):
    def twice(x, mended):
        y = x * 1
        y.register_hook(lambda grad: cpp.double_in_place(grad := grad.clone() if mended else grad))
        return y

    x = torch.randn(TAIL, requires_grad=True)
    check_kernel(twice, (x, True))
    (failure,) = caught(twice, (x, False)).failures
    assert failure.text.startswith("the backward pass writes to the incoming gradient")


def test_a_kernel_that_needs_alignment_can_say_so(torch, cpp):
    report = check_kernel(cpp.loads_aligned, (torch.randn(3, 4),), skip="misaligned")
    assert (0, "page end") in report.tried


def test_huge_strides_can_be_rebuilt_without_the_memory(torch, caught):
    x = torch.randn(3, 2, dtype=torch.complex128)
    (failure,) = caught(lambda x: x.stride(0) > 2**31, (x,)).failures
    rebuilt = eval(failure.rebuild, {"torch": torch, "x": x})
    assert (rebuilt.stride(0) > 2**31, torch.equal(rebuilt, x)) == (True, True)


def test_a_hang(torch, cpp, caught):
    error = caught(cpp.never_leaves_a_stride_of_0, (torch.randn(3),), timeout=1)
    (failure,) = error.failures
    assert failure.text.startswith("the kernel hangs when `x` is expanded")
    assert (0, "page end") in error.report.tried


def test_an_example_with_a_huge_stride_is_tried_and_not_filled():
    script = """
import resource, torch
from layout.testing import check_kernel

x = torch.empty(3 * 2**30 + 5, dtype=torch.uint8).as_strided((4, 5), (2**30, 1)).fill_(7)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
for isolate in (True, False):
    try:
        check_kernel(lambda x: x + (x.stride(0) == 2**30), (x,), isolate=isolate)
    except AssertionError as error:
        print(*(each.layout for each in error.failures))
for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN):
    print(resource.getrusage(who).ru_maxrss - before < 200_000)
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.splitlines() == ["as given", "as given", "True", "True"]
