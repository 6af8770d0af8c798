"""Random chains of views agree with real torch, and the comparison can fail."""

import collections

import pytest

import layout
from layout.aten import values
from layout.rules import geometry, views
from tests.aten import chains

pytestmark = [pytest.mark.oracle, pytest.mark.filterwarnings("ignore::UserWarning")]


def run_chains(torch, seeds):
    tally = collections.Counter()
    for seed in seeds:
        chains.run(torch, seed, tally)
    return tally


def test_random_chains(torch):
    tally = run_chains(torch, range(200))
    assert tally["results"] > 1500
    assert tally["errors"] > 200
    assert tally["values"] > 500


CORNERS = {
    "negative size beside a zero": ("empty(3)", "t.as_strided([0, -2], [1, 2])"),
    "size on the heap": ("empty(3)", "t.resize_(2, -(2**63))", "t.expand(-(2**63), 3)"),
    "stride on the heap": ("empty(1)", "empty_strided([1], [-(2**62) - 1])"),
    "failed resize": ("empty(3)", "t.resize_(0, 2**62, 2, 1)"),
    "step that wraps": ("empty([0, 2**63 - 1])", "t[:, ::2]"),
    "wrap on the way": ("empty([4, 4], device='meta')", "t[:: 2**63 - 1, :0]", "t[::2**63 - 1]"),
    "no checks on a no-op": (
        "empty(5)",
        "t.expand(2, 5)",
        "t.resize_(2, 5, memory_format=contiguous_format)",
        "t.transpose(1, -1)",
        "t[:, :]",
        "t[:]",
        "t.transpose(0, 1)",
    ),
    "meta has no bounds": ("empty(1, device='meta')", "t.as_strided([2**62], [3], 2**62)"),
    "meta storage wraps": ("empty_strided([2], [-(2**32)], device='meta')", "t.resize_(2**62)"),
}


@pytest.mark.parametrize("script", CORNERS.values(), ids=CORNERS)
def test_corners_that_long_campaigns_found(torch, script):
    tally = collections.Counter()
    with layout.Simulator(torch.__version__) as sim:
        chain = chains.Chain(torch, sim, tally)
        pair = chain.step(script[0])
        for source in script[1:]:
            pair = chain.step(source, pair)
    assert tally["results"] + tally["errors"] == len(script)


@pytest.mark.parametrize(
    ("module", "name", "wrong", "noticed"),
    [
        (views, "_distinct", lambda dims, rank: [], "sizes|error"),
        (geometry, "view", lambda base, sizes: None, "error|same storage|nbytes|strides"),
        (views, "IndexCheckError", layout.CheckError, "error"),
        (values.Stored, "assign", lambda *args: None, "bytes"),
    ],
    ids=["sizes", "sharing", "kind of error", "values"],
)
def test_a_broken_model_is_noticed(torch, monkeypatch, module, name, wrong, noticed):
    monkeypatch.setattr(module, name, wrong)
    with pytest.raises(chains.Disagreement, match=f"^({noticed}):"):
        run_chains(torch, range(200))
