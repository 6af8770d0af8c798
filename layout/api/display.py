"""Show objects as text or HTML, for `layout.hooks`.

Every `import layout` loads this module, so each function imports what it needs when it runs.
"""

from typing import Any


def text(shown: Any) -> str:
    from layout.decode.snapshot import Snapshot
    from layout.explanation.report import Explanation
    from layout.render.copies_table import copies_lines
    from layout.render.lines import plain
    from layout.render.replay_text import replay_lines
    from layout.timeline.copies import Copies

    if isinstance(shown, Copies):
        return plain(copies_lines(shown))
    if isinstance(shown, Explanation):
        return plain([(line, "")] for line in shown.lines())
    return str(styled(shown).plain) if isinstance(shown, Snapshot) else plain(replay_lines(shown))


def styled(shown: Any) -> Any:
    from layout.render.byte_map import byte_map

    return byte_map(shown)


def widget(shown: Any) -> str:
    from layout.api.simulated import snapshot_of
    from layout.c10.handle import Handle
    from layout.explanation.report import Explanation
    from layout.memory.events import Trace
    from layout.render import page
    from layout.tracing.simulated.heap_steps import replay_of

    if isinstance(shown, Explanation):
        return page.widget(shown.picture, text(shown))
    if isinstance(shown, Trace):
        shown = replay_of(shown)
    elif isinstance(shown, Handle):
        named = {"": (snapshot_of(shown), shown.machine.heap.read)}
        shown = page.capture(named, is_simulated=True)
    return page.widget(shown)


def page(shown: Any) -> str:
    from layout.render import page

    return page.page(shown)


def to_torch(tensor: Any) -> Any:
    from layout.api import copies

    return copies.to_torch(tensor)
