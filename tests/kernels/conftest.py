import importlib

import pytest

from layout.testing import check_kernel


@pytest.fixture(autouse=True)
def _seeded(torch):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


@pytest.fixture
def specimens(torch):
    return importlib.import_module("tests.kernels.specimens")


@pytest.fixture
def caught():
    """Check a kernel that must fail, and give the error."""

    def check(*args, **kwargs):
        with pytest.raises(AssertionError, match=r"^check_kernel found \d+ problem") as raised:
            check_kernel(*args, **kwargs)
        return raised.value

    return check
