"""`fits` on a published wheel, on an environment and on a huge library. It checks each answer."""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from layout.abi import versions
from layout.cli.outputs import cache_folder
from layout.sources.status import size_in
from tools.benchmarks.commands import best_of, python
from tools.extensions import own
from tools.extensions.wheels import LINUX, Wheel

_WHEEL = Wheel("xformers", "0.0.27.post2", LINUX, "2.4")
"""It has 21 MB."""
_EXTENSIONS = {"torchvision": "0.28.0", "torchaudio": "2.11.0", "fbgemm-gpu-cpu": "1.7.0"}
_OTHERS = (
    "scipy pandas scikit-learn matplotlib pillow pyarrow h5py lxml regex pyyaml aiohttp "
    "tokenizers safetensors sentencepiece transformers datasets tqdm"
)

_PEAK = """
import sys, layout
(library,) = layout.fits(sys.argv[1]).libraries
assert library.verdict == "fits"
print(open("/proc/self/status").read())
"""


def times() -> list[float]:
    """Seconds for the wheel, for an environment with twenty more packages, and for the import."""
    wheel, env = _WHEEL.fetch(), {**os.environ, "PYTHONPATH": os.pathsep.join(_search_path())}

    def of_the_wheel():
        assert [each["built_for"] for each in _fits(env, wheel)][:1] == [[_WHEEL.release]]

    def of_the_environment():
        assert len({each["package"] for each in _fits(env)}) == len(_EXTENSIONS)

    return best_of(5, of_the_wheel, of_the_environment, python("-c", "import torch"))


def peak_memory(gigabytes: int = 1) -> int:
    """Bytes. The library is all string constants, which is the part that has to be searched."""
    with TemporaryDirectory() as scratch:
        filler = Path(scratch, "filler.s")
        filler.write_text(f'.section .lrodata,"al"\n.fill {gigabytes << 30},1,32\n')
        flags = (str(filler), "-Wl,-z,noexecstack")
        library = own.compile_against(versions.installed_folder(), Path(scratch, "x.so"), *flags)
        status = subprocess.check_output([sys.executable, "-c", _PEAK, library], text=True)
    return size_in(status, "VmHWM")


def _fits(env: dict[str, str], *targets: Path) -> list[dict]:
    command = [sys.executable, "-m", "layout", "fits", "--json", *targets]
    return json.loads(subprocess.run(command, env=env, stdout=subprocess.PIPE).stdout)["libraries"]


def _search_path() -> list[str]:
    """A folder with the twenty packages, installed once, and then what is on the path already."""
    site = cache_folder() / "environment"
    if not site.is_dir():
        wanted = [*map("==".join, _EXTENSIONS.items()), *_OTHERS.split()]
        command = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
        with TemporaryDirectory(dir=site.parent) as scratch:
            subprocess.run([*command, f"--target={scratch}/whole", *wanted], check=True)
            Path(scratch, "whole").rename(site)
    return [str(site), *filter(None, [os.environ.get("PYTHONPATH")])]
