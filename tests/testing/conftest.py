import pytest

import layout


@pytest.fixture(params=["simulated", pytest.param("real", marks=pytest.mark.oracle)])
def maker(request):
    """Something with torch's `empty` and `empty_strided`: a simulator, and then torch itself."""
    if request.param == "real":
        yield request.getfixturevalue("torch")
    else:
        with layout.Simulator("2.13") as sim:
            yield sim
