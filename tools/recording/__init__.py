"""Record what real builds do in tests/measured/steps/, and hold the model to those records."""

from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from layout.abi import Release, platforms
from layout.verify.binary import real
from layout.verify.binary.steps import through_exports
from layout.verify.build import TorchBuild
from tools.recording import live, probes, steps
from tools.recording.transcript import Transcript, build_of

FOLDER = Path(__file__).resolve().parents[2] / "tests" / "measured"

KINDS = {"probes": probes, "live": live, "corners": steps, "seeded": steps, "windows": steps}
"""Each record, shortest first, and the module that makes it."""


def record(build: TorchBuild, folder: Path = FOLDER) -> list[Path]:
    """Run each record's steps on the build, and put what it did in place of its old lines."""
    release = build.release
    names = ["windows"] if through_exports(release) else ["probes", "corners", "seeded"]
    if release.platform == platforms.host() and (build.folder / "__init__.py").is_file():
        names.append("live")
    with TemporaryDirectory() as scratch:
        driver = real.driver(build, Path(scratch))
        for name in names:
            path = _path(name, folder)
            transcript = Transcript.load(path if path.exists() else _path(name))
            transcript.builds.add(build_of(release))
            if KINDS[name] is steps:
                steps.record(transcript, release, driver)
            else:
                KINDS[name].record(transcript, build, Path(scratch))
            path.parent.mkdir(exist_ok=True)
            transcript.save(path)
    return [_path(name, folder) for name in names]


@cache
def load(name: str) -> Transcript:
    return Transcript.load(_path(name))


def differences(release: Release, names: Iterable[str] = KINDS) -> Iterator[str]:
    """For each episode, the first step at which the model leaves the record."""
    build = build_of(release)
    for name in names:
        for title, entries in load(name).episodes.items() if build in load(name).builds else ():
            for entry, model in KINDS[name].replay(entries, release):
                if model != (recorded := entry.facts(build)):
                    lines = [f"steps/{name}.txt, under '{title}': {entry.text}"]
                    lines += sorted(f"  real   {s}: {item}" for s, item in recorded - model)
                    lines += sorted(f"  model  {s}: {item}" for s, item in model - recorded)
                    yield "\n".join(lines)
                    break


def _path(name: str, folder: Path = FOLDER) -> Path:
    return folder / "steps" / f"{name}.txt"
