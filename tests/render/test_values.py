import numpy as np
import pytest

from layout.render.values import cell_text


@pytest.mark.parametrize(
    ("value", "dtype", "brief", "exact"),
    [
        (123456.78, "float32", "123456.78", None),
        (99999.5, "float32", "99999.5", None),
        (123456789, "float32", "123456792", None),
        (0.1, "float16", "0.1", None),
        (-0.0625, "float32", "-0.0625", None),
        (-0.0, "float32", "-0", None),
        (1 / 3, "float32", "≈0.33", "0.33333334"),
        (0.999999, "float64", "≈1.00", "0.999999"),
        (1.2345e-7, "float32", "≈1.2e-07", "1.2345e-07"),
        (-np.inf, "float32", "-inf", None),
        (np.nan, "float16", "nan", None),
        (1 - 2j / 3, "complex64", "≈1-0.67j", "1-0.6666667j"),
        (2**63 - 1, "int64", "9223372036854775807", None),
        (205, "uint8", "205", None),
        (True, "bool", "True", None),
    ],
)
def test_a_cell_has_the_value_or_says_that_it_is_rounded(value, dtype, brief, exact):
    assert cell_text(np.array(value, dtype).item(), dtype) == (brief, exact or brief)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_every_unmarked_text_reads_back_as_the_value(dtype):
    values = np.frombuffer(np.random.default_rng(0).bytes(8000), dtype)
    for value in values[np.isfinite(values)]:
        brief, exact = cell_text(value.item(), dtype)
        assert np.array(float(exact), dtype) == value
        assert brief == exact or brief.startswith("≈")
