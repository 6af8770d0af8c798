"""The binary check: the model and the real libc10 run the same seeded steps, and must agree."""

from __future__ import annotations

import dataclasses
import hashlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

from layout.abi import Release
from layout.verify.binary import real
from layout.verify.binary.model import Episode
from layout.verify.binary.observation import ABSENT, Namer, Observation, differences
from layout.verify.binary.steps import Step
from layout.verify.build import TorchBuild
from layout.verify.result import CheckResult, Mismatch

STEPS = 10_000
EPISODE_LENGTH = 100
_MISMATCHES_SHRUNK = 3
_SUBJECTS = {
    "shape": "SizesAndStrides",
    "int": "SymInt",
    "value": "SymInt",
    "storage": "StorageImpl",
}


def check(build: TorchBuild, workdir: Path, *, steps: int = STEPS, seed: int = 0) -> CheckResult:
    if not (build.include and build.library):
        missing = "lib/libc10.so" if build.include else "include/c10"
        return CheckResult("binary", "not run", f"there is no {missing}")
    with ThreadPoolExecutor() as pool:
        compiling = pool.submit(real.compile_driver, build, workdir)
        played = []
        for episode in episodes(build.release, steps, seed):
            played.append(episode)
            if compiling.done():
                compiling.result()  # There is no use in going on after a compile error.
        driver = compiling.result()
    digests: list[str] = []
    found: dict[tuple[str, str], Mismatch] = {}
    for episode in played:
        observed = list(observe(driver, episode))
        digests.append(digest(observed))
        if observed != episode.observations and len(found) < _MISMATCHES_SHRUNK:
            mismatch = shortest(driver, episode)
            found.setdefault((mismatch.struct, mismatch.field), mismatch)
    summary = f"{sum(len(episode.steps) for episode in played):,} seeded steps on libc10"
    status = "mismatch" if found else "agree"
    return CheckResult("binary", status, summary, tuple(found.values()), tuple(digests))


def episodes(release: Release, steps: int = STEPS, seed: int = 0) -> Iterator[Episode]:
    """The model's side, until it has taken that many steps."""
    for number in count():
        if steps <= 0:
            return
        episode = Episode.seeded(release, seed, number, min(EPISODE_LENGTH, steps))
        steps -= len(episode.steps)
        yield episode


def observe(driver: Path, episode: Episode) -> Iterator[Observation]:
    """The real library's side of an episode."""
    namer = Namer(episode.release, episode.structs)
    records = real.run(driver, episode.steps)
    for step, ours, record in zip(episode.steps, episode.observations, records, strict=False):
        theirs = namer.observe(record, namer.calls(record))
        if record.result == ABSENT and step.operation.weight < 0:
            theirs = theirs._replace(result=ours.result, calls=ours.calls, guards=ours.guards)
        yield theirs


def digest(observations: list[Observation]) -> str:
    return hashlib.blake2b(repr(observations).encode(), digest_size=4).hexdigest()


def shortest(driver: Path, episode: Episode) -> Mismatch:
    """Drop ever smaller runs of steps, until every step that is left is needed."""
    first = _first_mismatch(driver, episode)
    assert first
    steps, mismatch = first
    run = len(steps) // 2
    while run:
        before = len(steps)
        for start in reversed(range(0, before, run)):
            fewer = Episode.of(episode.release, steps[:start] + steps[start + run :])
            steps, mismatch = _first_mismatch(driver, fewer) or (steps, mismatch)
        run = run // 2 or int(len(steps) < before)
    return dataclasses.replace(mismatch, steps=tuple(map(str, steps)))


def _first_mismatch(driver: Path, episode: Episode) -> tuple[list[Step], Mismatch] | None:
    for index, theirs in enumerate(observe(driver, episode)):
        if theirs != (ours := episode.observations[index]):
            subject = _SUBJECTS.get(episode.steps[index].operation.group, "TensorImpl")
            mismatch = next(differences(ours, theirs, episode.structs, subject))
            return episode.steps[: index + 1], mismatch
    return None
