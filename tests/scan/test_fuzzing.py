"""A quick, seeded run of what tools/fuzz runs for longer."""

import random

import pytest

from tools.fuzzing.checks import Checks


@pytest.fixture(scope="module")
def checks(tmp_path_factory):
    return Checks(tmp_path_factory.mktemp("fuzz"))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("name", "runs"), [("decoder", 300), ("core", 400)])
def test_no_input_breaks_it(checks, name, runs):
    generator = random.Random(0)
    for _ in range(runs):
        getattr(checks, name)(generator.randbytes(generator.choice([8, 12, 24, 64])))
