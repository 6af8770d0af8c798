"""The files in tests/measured/steps/: what each step did, and on which builds. See its README."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from layout.abi import Release, catalog

Build = tuple[str, str]
"""A platform and a release."""
Fact = tuple[str, str]
"""A subject and what was seen of it, such as `("s0", "size_=7")`."""

_INDENT = "    "
_WHERE = "  @ "


def build_of(release: Release) -> Build:
    return release.platform, release.name


@dataclass
class Entry:
    """One step."""

    text: str
    builds: set[Build]
    """Those that took it."""
    seen: dict[Fact, set[Build]] = field(default_factory=dict)

    def facts(self, build: Build) -> set[Fact]:
        return {fact for fact, builds in self.seen.items() if build in builds}

    def replace(self, build: Build, facts: Iterable[Fact] | None) -> None:
        """What one build did. None says that it did not take the step."""
        for builds in (self.builds, *self.seen.values()):
            builds.discard(build)
        if facts is not None:
            self.builds.add(build)
            for fact in facts:
                self.seen.setdefault(fact, set()).add(build)


@dataclass
class Transcript:
    builds: set[Build]
    episodes: dict[str, list[Entry]]

    @classmethod
    def load(cls, path: Path) -> "Transcript":
        header, *lines = path.read_text("utf-8").splitlines()
        builds = {(platform, name) for platform, *names in _listed(header) for name in names}
        self, entries = cls(builds, {}), []
        meanings = {"": builds}
        for line in filter(None, lines):
            text, _, where = line.partition(_WHERE)
            if where not in meanings:
                meanings[where] = set(self._named(where))
            if line.startswith("# "):
                entries = self.episodes[line[2:]] = []
            elif not line.startswith(_INDENT):
                entries.append(Entry(text, set(meanings[where])))
            else:
                subject, _, items = text.strip().partition(": ")
                for item in items.split("; "):
                    entries[-1].seen[subject, item] = meanings[where] & entries[-1].builds
        return self

    def save(self, path: Path) -> None:
        platforms = ((name, *self._releases(name)) for name in self._platforms())
        lines = ["; ".join(" ".join(each) for each in platforms)]
        for title, entries in self.episodes.items():
            lines += ["", f"# {title}"]
            for entry in entries:
                lines.append(entry.text + self._where(entry.builds, self.builds))
                lines += self._lines(entry)
        path.write_text("\n".join(lines) + "\n", "utf-8", newline="\n")

    def _lines(self, entry: Entry) -> Iterator[str]:
        """Facts that the same builds share go on one line, and the oldest builds come first."""
        groups: dict[tuple, list[str]] = {}
        for (subject, item), builds in entry.seen.items():
            if builds:
                order = sorted((catalog.order(name), platform) for platform, name in builds)
                place = subject.startswith("#"), len(subject) * subject.startswith("#"), subject
                key = place, builds != entry.builds, tuple(order), self._where(builds, entry.builds)
                groups.setdefault(key, []).append(item)
        for ((*_, subject), *_, where), items in sorted(groups.items()):
            yield f"{_INDENT}{subject}: {'; '.join(sorted(items))}{where}"

    def _platforms(self) -> list[str]:
        return sorted({platform for platform, _ in self.builds})

    def _releases(self, platform: str) -> list[str]:
        return sorted((name for each, name in self.builds if each == platform), key=catalog.order)

    def _where(self, builds: set[Build], default: set[Build]) -> str:
        if builds == default:
            return ""
        spans = {platform: self._spans(platform, builds) for platform in self._platforms()}
        if len(set(spans.values())) == 1:
            return _WHERE + (spans.popitem()[1] or "none")
        return _WHERE + "; ".join(f"{platform} {text}" for platform, text in spans.items() if text)

    def _spans(self, platform: str, builds: set[Build]) -> str:
        """A span up to the newest release is left open, so that adding one changes little."""
        names, spans = self._releases(platform), []
        for is_in, run in groupby(names, lambda name: (platform, name) in builds):
            first, *later = run
            if is_in and names[-1] in (first, *later):
                spans.append(f"{first}-")
            elif is_in:
                spans.append("-".join([first, *later[-1:]]))
        return " ".join(spans)

    def _named(self, where: str) -> Iterator[Build]:
        for words in _listed(where):
            platforms = [words.pop(0)] if words[0][0].isalpha() else self._platforms()
            for platform in platforms:
                names = self._releases(platform)
                for first, dash, last in (span.partition("-") for span in words):
                    stop = names.index(last or (names[-1] if dash else first)) + 1
                    yield from ((platform, name) for name in names[names.index(first) : stop])


def _listed(text: str) -> list[list[str]]:
    return [part.split() for part in re.findall(r"[^;]+", text)]
