"""A share of what tools/check-operators does, and the bugs in PyTorch that it has found."""

import random
import textwrap

import pytest

from tools.operators.accounts import ACCOUNTED, BUGS

pytestmark = pytest.mark.oracle


def test_a_seeded_share_of_the_operators_is_flagged_as_accounted_for():
    from tools.operators.samples import OPERATORS, failures

    share = [*random.Random(0).sample(sorted(OPERATORS), 20), "gather", "median", "tril"]
    results = {name: [found for _, found in failures(name)] for name in share}
    assert sum(map(len, results.values())) > 60
    assert {name for name in share if any(results[name])} == ACCOUNTED & set(share)


@pytest.mark.parametrize("bug", BUGS, ids=lambda bug: bug.operators[0])
def test_a_bug_in_pytorch_shows_without_check_kernel(torch, bug):
    names = {"torch": torch}
    exec(textwrap.dedent(bug.reproduction), names)
    assert not torch.allclose(names["wrong"], names["right"], atol=0.01)
