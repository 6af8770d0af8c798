"""The binary check's steps: record what a real library does, and replay them on the model."""

import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby

from layout.abi import Release, Struct
from layout.verify import binary
from layout.verify.binary.model import Episode
from layout.verify.binary.observation import UNWATCHED, Observation
from layout.verify.binary.real import Command
from layout.verify.binary.steps import Step
from tools.recording.transcript import Entry, Fact, Transcript, build_of

_UNWRITTEN = struct.unpack("q", b"\xcd" * 8)[0]
_ABSENT = ("result", "absent")
_ANSWER = ("result", "calls", "guards")


def record(transcript: Transcript, release: Release, driver: Command) -> None:
    """The model picks out the steps that C++ defines in this release. The library does the rest."""
    scripts = list(transcript.episodes.values())
    played = [_play(release, entries) for entries in scripts]
    for entries, episode, real in zip(scripts, played, binary.observe(driver, played), strict=True):
        taken = dict(zip(episode.taken, _facts(real, episode.structs), strict=False))
        for number, entry in enumerate(entries):
            entry.replace(build_of(release), taken.get(number))


def replay(entries: Sequence[Entry], release: Release) -> Iterator[tuple[Entry, set[Fact]]]:
    """Each step that the release took, with what the model does."""
    build = build_of(release)
    entries = [entry for entry in entries if build in entry.builds]
    episode = _play(release, entries)
    taken = dict(zip(episode.taken, _facts(episode.observations, episode.structs), strict=True))
    for number, entry in enumerate(entries):
        facts = taken.get(number, {("result", "undefined")})
        if build in entry.seen.get(_ABSENT, ()) and Step.parse(entry.text).operation.may_be_absent:
            facts = {_ABSENT, *(fact for fact in facts if fact[0] not in _ANSWER)}
        yield entry, facts


def _play(release: Release, entries: Sequence[Entry]) -> Episode:
    return Episode.of(release, (Step.parse(entry.text) for entry in entries))


def _facts(observed: Iterable[Observation], structs: Mapping[str, Struct]) -> Iterator[set[Fact]]:
    """Of memory and of nodes, only what the step changed. Until it is mentioned, a field is 0."""
    state: dict[str, dict[str, str]] = defaultdict(dict)
    unmentioned: dict[str, tuple[int | str, ...]] = {}
    for each in observed:
        memory = unmentioned | each.memory
        is_reached = "undefined" in state or ("&undefined",) in memory.values()
        if "undefined" in memory and not is_reached:  # It is the same in every episode.
            unmentioned = {"undefined": memory.pop("undefined")}
        else:
            unmentioned = {}
        facts = {(name, ", ".join(getattr(each, name))) for name in _ANSWER if getattr(each, name)}
        counts = groupby(each.nodes, lambda node: node[0])
        nodes = {text: ",".join(str(count) for _, count in same) for text, same in counts}
        now = {name: _fields(words, structs.get(name)) for name, words in memory.items()}
        for name, fields in (now | {"nodes": nodes}).items():
            before, state[name] = state[name], fields
            for key in before.keys() | fields.keys():
                if (value := fields.get(key, "0")) != before.get(key, "0"):
                    facts.add((name, f"{key}={value}"))
        yield facts


def _fields(words: Sequence[int | str], layout: Struct | None) -> dict[str, str]:
    if layout is None or layout.size != 8 * len(words):
        return {"words": _spelled(words)}
    data = struct.pack(f"<{len(words)}q", *(0 if isinstance(w, str) else w for w in words))
    fields = {}
    for field in layout:
        own = words[field.offset // 8 : -(-(field.offset + field.size) // 8)]
        if field.bit_width >= 64 or isinstance(own[0], str):
            fields[field.name] = _spelled(own) if any(own) else "0"
        else:
            fields[field.name] = hex(value) if (value := field.read(data)) > 255 else str(value)
    return fields


def _spelled(words: Sequence[int | str]) -> str:
    texts = []
    for word, same in groupby(words):
        text, count = _word(word), len(list(same))
        texts += [f"{text}*{count}"] if count > 2 else [text] * count
    return texts[0] if len(words) == 1 else f"[{' '.join(texts)}]"


def _word(word: int | str) -> str:
    if isinstance(word, str):
        return "&?" if word == UNWATCHED else word
    return "?" if word == _UNWRITTEN else str(word) if abs(word) < 2**32 else hex(word)
