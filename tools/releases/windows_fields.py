"""The records of where the live check found each field in a real Windows torch.

Run on Windows, as `tools/record-windows` does, this writes the record of the installed torch.
"""

import json
from pathlib import Path

from layout.abi import versions
from layout.verify import live
from layout.verify.build import TorchBuild

FOLDER = Path(__file__).resolve().parents[2] / "tests" / "measured" / "windows-fields"


def load(name: str) -> dict:
    return json.loads((FOLDER / f"{name}.json").read_text("utf-8"))


def _text(record: dict) -> str:
    """A line for each struct."""
    lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in record.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def main() -> int:
    build = TorchBuild.at(versions.installed_folder())
    result, found = live.check_and_find(build)
    print(f"{build.release}: {result.status}: {result.summary}", *result.mismatches, sep="\n  ")
    if found:
        record = {"version": build.version, "status": result.status, "summary": result.summary}
        FOLDER.mkdir(exist_ok=True)
        (FOLDER / f"{build.release.name}.json").write_bytes(_text(record | found).encode())
    return result.status != "agree"


if __name__ == "__main__":
    raise SystemExit(main())
