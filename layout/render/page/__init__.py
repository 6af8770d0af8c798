"""A replay as a self-contained web page, or as a widget for a notebook."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

from layout.decode.snapshot import Snapshot
from layout.render.byte_map import byte_map, summary
from layout.render.lines import plain
from layout.render.page.data import page_data
from layout.render.replay_text import replay_lines
from layout.timeline.steps import Replay
from layout.timeline.still import still

if TYPE_CHECKING:
    from jinja2 import Environment

_STATIC_STEPS = 200
"""How much of a replay can be read where scripts are off."""


def page(shown: Replay | Snapshot) -> str:
    return _render("page.html.j2", shown)


def widget(shown: Replay | Snapshot) -> str:
    """It has no ids and no globals, so any number can share a document."""
    return _render("widget.html.j2", shown)


def _render(template: str, shown: Replay | Snapshot) -> str:
    if isinstance(shown, Snapshot):
        replay, text = still(shown, summary(shown)), byte_map(shown).plain
    else:
        replay, text = shown, plain(replay_lines(shown, _STATIC_STEPS))
    context = {"heading": replay.heading, "text": text, "data": page_data(replay)}
    html = _environment().get_template(template).render(context)
    return html.encode(errors="backslashreplace").decode()  # A file name may not be Unicode.


@cache
def _environment() -> Environment:
    import jinja2

    loader = jinja2.PackageLoader(__name__, ".")
    environment = jinja2.Environment(loader=loader, autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals["asset"] = lambda name: loader.get_source(environment, name)[0]
    return environment
