"""Record what builds of torch do, in tests/measured/steps/. This runs their libraries."""

import argparse
from pathlib import Path

from layout.verify.build import TorchBuild
from tools.recording import record

parser = argparse.ArgumentParser("python -m tools.recording", description=__doc__)
parser.add_argument("folders", metavar="FOLDER", nargs="+", type=Path, help="a torch folder")
for folder in parser.parse_args().folders:
    build = TorchBuild.at(folder)
    if not build.is_known:
        parser.error(f"{folder} holds torch {build.version}, which is not a supported release")
    print(build.release, *(path.name for path in record(build)), flush=True)
