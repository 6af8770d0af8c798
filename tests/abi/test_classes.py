import pytest

from layout.abi import classes


@pytest.mark.parametrize(
    ("stored", "name"),
    [
        # What `typeid(T).name()` gives with g++ 12.
        ("N3c1010TensorImplE", "c10::TensorImpl"),
        ("N2at16OpaqueTensorImplIPiEE", "at::OpaqueTensorImpl"),
        ("3Own", "Own"),
        ("*N12_GLOBAL__N_16HiddenE", "(anonymous)::Hidden"),
        ("N5myext6TaggedB2v2E", "myext::Tagged"),
        ("6TaggedB5cxx11", "Tagged"),
        ("*Z4mainE5Local", "main()::Local"),
        ("*ZN5myext4makeERKN2at6TensorEE5Local", "myext::make()::Local"),
        ("*ZL4makevE5Local_0", "make()::Local"),
        ("St9exception", "St9exception"),
        ("", None),
        ("hello", None),
        ("5a\x1b[0m", None),
    ],
)
def test_stored_names(stored, name):
    assert classes.demangle(stored) == name
