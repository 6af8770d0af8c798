"""What real releases of torch did with the chains in `recorded.txt`.

`python -m tests.aten.recording PYTHON...` runs the file's chains on each Python's torch, and
rewrites the outcomes. It keeps those of releases that it was not given. To add a chain, add its
lines and run that for every release. No outcome comes from a simulator.
"""

import itertools
import json
import subprocess
import sys
import warnings
from pathlib import Path

from tests.aten import scripts

FILE = Path(__file__).with_name("recorded.txt")


def outcomes(module, sources):
    """What each line gives, in words that torch and a simulator can both supply."""
    t = None
    for source in sources:
        result, error = scripts.run(module, source, t)
        if error:
            yield scripts.kind(error)
        elif isinstance(result, tuple):
            yield f"{len(result)} pieces " + _described(scripts.followed(result, t), t)
        else:
            yield _described(result, t)
        t = scripts.followed(result, t)


def _described(tensor, base):
    storage = _storage(tensor)
    words = [_numbers(tensor.shape), _numbers(tensor.stride()), f"+{tensor.storage_offset()}"]
    if base is None or tensor.dtype != base.dtype:
        words.append(str(tensor.dtype).removeprefix("torch."))
    if base is None or _identity(storage) != _identity(_storage(base)):
        words.append("new")
    words += ["conj"] * tensor.is_conj() + ["neg"] * tensor.is_neg()
    return " ".join(words + [f"v{tensor._version}"] * bool(tensor._version))


def _numbers(numbers):
    return f"({','.join(map(str, numbers))})"


def _storage(tensor):
    if hasattr(tensor, "untyped_storage"):
        return tensor.untyped_storage()
    return tensor._storage()  # As torch 1.13 spells it.


def _identity(storage):
    return getattr(storage, "_cdata", None) or storage.address


def load():
    """The releases, and the chains. A chain is a list of (source, its outcome in each release)."""
    heading, *paragraphs = FILE.read_text("utf-8").strip().split("\n\n")
    releases, chains = heading.splitlines()[-1].split()[1:], []
    for paragraph in paragraphs:
        chains.append([])
        for line in paragraph.splitlines():
            left, _, outcome = map(str.strip, line.partition("->"))
            if left.startswith("from "):
                since = releases[releases.index(left.split()[1]) :]
                chains[-1][-1][1].update(dict.fromkeys(since, outcome))
            else:
                chains[-1].append((left, dict.fromkeys(releases, outcome)))
    return releases, chains


def save(releases, chains):
    heading = FILE.read_text("utf-8").split("\nreleases:")[0]
    paragraphs = [f"{heading}\nreleases: {' '.join(releases)}"]
    for chain in chains:
        lines = []
        for source, results in chain:
            for outcome, (first, *_) in itertools.groupby(releases, results.get):
                lines.append(
                    f"{source if first == releases[0] else f'  from {first}'} -> {outcome}"
                )
        paragraphs.append("\n".join(lines))
    FILE.write_text("\n\n".join(paragraphs) + "\n", "utf-8")


def record(pythons):
    releases, chains = load()
    for python in pythons:
        printed = subprocess.check_output([python, "-m", "tests.aten.recording"], text=True)
        release, results = json.loads(printed)
        releases = sorted({*releases, release}, key=lambda name: [*map(int, name.split("."))])
        for (_, by_release), outcome in zip(itertools.chain(*chains), results, strict=True):
            by_release[release] = outcome
        save(releases, chains)


def run_on_torch():
    import torch

    warnings.simplefilter("ignore")
    results = [list(outcomes(torch, [source for source, _ in chain])) for chain in load()[1]]
    print(json.dumps([".".join(torch.__version__.split(".")[:2]), [*itertools.chain(*results)]]))


if __name__ == "__main__":
    record(sys.argv[1:]) if sys.argv[1:] else run_on_torch()
