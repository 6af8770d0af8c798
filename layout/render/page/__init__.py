"""Draw a replay as a self-contained web page, or as a widget for a notebook."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from layout.decode.snapshot import Snapshot
from layout.render.byte_map import byte_map, summary
from layout.render.lines import plain
from layout.render.page.data import page_data
from layout.render.page.scripts import bundle
from layout.render.replay_text import replay_lines
from layout.timeline.snapshot_replay import NamedSnapshots, snapshot_replay
from layout.timeline.steps import Replay

if TYPE_CHECKING:
    from jinja2 import Environment

_STATIC_STEPS = 200
"""How much of a replay can be read where scripts are off."""


class Picture(NamedTuple):
    """Some objects at one moment, ready to be drawn. It keeps no link to memory."""

    replay: Replay
    snapshots: tuple[Snapshot, ...]


def capture(
    named: NamedSnapshots, remarks: Iterable[str] | None = None, *, is_simulated: bool = False
) -> Picture:
    """Read what a picture needs, now. `remarks` replace the snapshots' own notes and problems."""
    snapshots = tuple(snapshot for snapshot, _ in named.values())
    if remarks is None:
        remarks = [f"Note: {note}." for each in snapshots for note in each.notes]
        remarks += [f"PROBLEM: {problem}." for each in snapshots for problem in each.problems]
    headline = summary(snapshots[0]) if len(named) == 1 else ""
    named = {name or "tensor": each for name, each in named.items()}
    return Picture(snapshot_replay(named, headline, remarks, is_simulated), snapshots)


def page(shown: Replay | Picture | Snapshot) -> str:
    return _render("page.html.j2", shown, "")


def widget(shown: Replay | Picture | Snapshot, text: str = "") -> str:
    """Draw a notebook's widget. It has no ids and no globals, so many can share a document.

    Where scripts are off it shows `text`, or else what printing `shown` would give.
    """
    return _render("widget.html.j2", shown, text)


def _render(template: str, shown: Replay | Picture | Snapshot, text: str) -> str:
    if isinstance(shown, Snapshot):
        shown = capture({"": (shown, None)})
    if isinstance(shown, Picture):
        replay = shown.replay
        text = text or "\n\n".join(byte_map(each).plain for each in shown.snapshots)
    else:
        replay, text = shown, text or plain(replay_lines(shown, _STATIC_STEPS))
    context = {"heading": replay.heading, "text": text, "data": page_data(replay)}
    html = _environment().get_template(template).render(context)
    return html.encode(errors="backslashreplace").decode()  # A file name may not be Unicode.


@cache
def _environment() -> Environment:
    import jinja2

    loader = jinja2.PackageLoader(__name__, ".")
    environment = jinja2.Environment(loader=loader, autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}

    def asset(name: str) -> str:
        return loader.get_source(environment, name)[0]

    environment.globals.update(asset=asset, script=bundle("player", asset))
    return environment
