"""The binary check: the model and the real libc10 run the same seeded steps, and must agree."""

from __future__ import annotations

import dataclasses
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count, islice
from pathlib import Path

from layout.abi import Release
from layout.verify import children
from layout.verify.binary import real
from layout.verify.binary.model import Episode
from layout.verify.binary.observation import ABSENT, Namer, Observation, differences
from layout.verify.binary.steps import Step
from layout.verify.build import TorchBuild
from layout.verify.result import CheckResult, Mismatch

STEPS = 10_000
EPISODE_LENGTH = 100
_MOST_SHRUNK = 3
_SUBJECTS = {
    "shape": "SizesAndStrides",
    "int": "SymInt",
    "value": "SymInt",
    "storage": "StorageImpl",
}

Difference = tuple[list[Step], Mismatch]
"""The steps up to the first that differs, and how it does."""


def check(build: TorchBuild, workdir: Path, *, steps: int = STEPS, seed: int = 0) -> CheckResult:
    try:
        real.launcher(build)
    except real.CannotRun as reason:
        return CheckResult("binary", "not run", str(reason))
    with ThreadPoolExecutor() as pool:
        compiling = pool.submit(real.driver, build, workdir)
        played = []
        for episode in episodes(build.release, steps, seed):
            played.append(episode)
            children.stop_if_interrupted()
            if compiling.done():
                compiling.result()  # There is no use in going on after a compile error.
        driver = compiling.result()
    return compare(driver, played)


def compare(driver: real.Command, played: Sequence[Episode]) -> CheckResult:
    digests: list[str] = []
    differing: list[Difference] = []
    for episode, observed in zip(played, observe(driver, played), strict=False):
        digests.append(digest(observed))
        differing += islice(_differences(episode, observed), 1)
    kinds = {(each[1].struct, each[1].field): each for each in reversed(differing)}
    chosen = islice(reversed(kinds.values()), _MOST_SHRUNK)
    shrunk = (_shortest(driver, played[0].release, each) for each in chosen)
    found = tuple({(each.struct, each.field): each for each in shrunk}.values())
    library = played[0].release.runtime.library.removesuffix(".so")
    summary = f"{sum(len(episode.steps) for episode in played):,} seeded steps on {library}"
    if differing:
        summary += f"; {len(differing)} of their {len(played)} episodes differ"
    return CheckResult("binary", "mismatch" if found else "agree", summary, found, tuple(digests))


def episodes(release: Release, steps: int = STEPS, seed: int = 0) -> Iterator[Episode]:
    """The model's side, until it has taken that many steps."""
    for number in count():
        if steps <= 0:
            return
        episode = Episode.seeded(release, seed, number, min(EPISODE_LENGTH, steps))
        steps -= len(episode.steps)
        yield episode


def observe(driver: real.Command, played: Sequence[Episode]) -> Iterator[list[Observation]]:
    """The real library's side of each episode, up to the first that hangs."""
    size = real.episodes_per_run(played[0].release)
    batches = (played[start : start + size] for start in range(0, len(played), size))
    with ThreadPoolExecutor(2) as pool:  # One reads a batch while the driver runs the next.
        for batch in pool.map(partial(_observe_batch, driver), batches):
            yield from batch
            if _hung(batch[-1]):
                pool.shutdown(cancel_futures=True)
                return


def _observe_batch(driver: real.Command, batch: Sequence[Episode]) -> list[list[Observation]]:
    release = batch[0].release
    seen: list[list[Observation]] = []
    records = real.run(driver, release, [episode.steps for episode in batch])
    for episode in batch:
        namer, own = Namer(release, episode.structs), islice(records, len(episode.steps))
        observed = [namer.observe(record, namer.calls(record)) for record in own]
        if episode.steps and not observed:  # A crash in an earlier one ended the run.
            return seen if _hung(seen[-1]) else seen + _observe_batch(driver, batch[len(seen) :])
        seen.append(observed)
    return seen


def _hung(observed: list[Observation]) -> bool:
    return any(each.result == (real.HANG,) for each in observed[-1:])


def digest(observations: list[Observation]) -> str:
    return hashlib.blake2b(repr(observations).encode(), digest_size=4).hexdigest()


def _differences(episode: Episode, observed: Iterable[Observation]) -> Iterator[Difference]:
    for end, theirs in enumerate(observed, start=1):
        operation, ours = episode.steps[end - 1].operation, episode.observations[end - 1]
        if operation.may_be_absent and theirs.result == tuple(ABSENT):
            ours = ours.unanswered()
        if ours != theirs:
            history = [*episode.observations[: end - 1], ours]
            subject = _SUBJECTS.get(operation.group, "TensorImpl")
            for each in differences(history, theirs, episode.structs, subject):
                yield episode.steps[:end], each


def _shortest(driver: real.Command, release: Release, difference: Difference) -> Mismatch:
    """Drop ever smaller runs of steps, until every step that is left is needed."""
    steps, mismatch = difference
    run = 0 if mismatch.real == real.HANG else len(steps) // 2  # Each try could hang.
    while run:
        before = len(steps)
        for start in reversed(range(0, before, run)):
            fewer = Episode.of(release, steps[:start] + steps[start + run :])
            (observed,) = observe(driver, [fewer])
            steps, mismatch = next(_differences(fewer, observed), (steps, mismatch))
        run = run // 2 or int(len(steps) < before)
    return dataclasses.replace(mismatch, steps=tuple(map(str, steps)))
