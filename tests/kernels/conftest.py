import importlib
from pathlib import Path

import pytest

from layout.testing import check_kernel
from layout.verify.build import TorchBuild
from layout.verify.toolchain import compile_cpp


@pytest.fixture(autouse=True)
def _seeded(torch):
    """On one thread too: beside other workers, a second one mostly waits for a core."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="session")
def cpp_library(tmp_path_factory):
    """operators.cpp, built against this torch and loaded."""
    torch = pytest.importorskip("torch")
    build = TorchBuild.at(Path(torch.__file__).parent)
    library = tmp_path_factory.mktemp("operators") / "operators.so"
    flags = "-shared", "-fPIC", "-fopenmp", f"-L{build.library.parent}", "-lc10", "-ltorch_cpu"
    compile_cpp(build, Path(__file__).with_name("operators.cpp"), library, *flags)
    torch.ops.load_library(library)
    return library


@pytest.fixture
def cpp(torch, cpp_library):
    return torch.ops.cpp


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
