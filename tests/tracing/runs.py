"""Run a project twice, plainly and under `trace`, each time in a folder of its own."""

import json
import subprocess
import sys
import textwrap
from typing import NamedTuple

TRACE = (sys.executable, "-m", "layout", "trace")


class Outcome(NamedTuple):
    status: int
    output: str
    files: dict


def project(folder, files):
    """`files` has sources by path, or is that of `main.py`."""
    for name, source in ({"main.py": files} if isinstance(files, str) else files).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(source).lstrip("\n"), encoding="utf-8")
    return folder


def run(folder, *command, **options):
    return subprocess.run(
        command, cwd=folder, capture_output=True, text=True, timeout=120, check=False, **options
    )


def both(tmp_path, files, *options, target=("main.py",)):
    """The plain outcome, the traced one, and the replay's JSON."""
    plain = run(project(tmp_path / "plain", files), sys.executable, *target)
    traced = run(project(tmp_path / "traced", files), *TRACE, "--json", *options, *target)
    report = json.loads(traced.stdout)
    printed = "".join(f"{step['text']}\n" for step in report["steps"] if step["op"] == "print")
    # Where the steps end early, standard error has all the output, ahead of any traceback.
    output = traced.stderr if report["cut"] else printed
    status = plain.returncode if plain.returncode >= 0 else 128 - plain.returncode
    return (
        Outcome(status, plain.stdout, _files(tmp_path / "plain")),
        Outcome(traced.returncode, output, _files(tmp_path / "traced")),
        report,
    )


def _files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
