"""What a statement did to the named tensors, in a few lines that a student can read."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from itertools import chain
from typing import Any

from layout.tracing.narration.bindings import Bindings
from layout.tracing.narration.changes import Changes
from layout.tracing.narration.losses import Losses
from layout.tracing.narration.names import Effects
from layout.tracing.narration.phrases import SPELLED_OUT, Phrases, Sentences, by_storage
from layout.wording import joined, rounded_bytes

_OPERATORS_NAMED = 3


def outcome(effects: Effects) -> dict[str, Any]:
    """The fields of a statement's last step. Empty if there is nothing to tell or to draw."""
    tensors = (*effects.freed, *effects.shown)
    back = (replace(tensor, effect="") for tensor in effects.back_in_sight)
    redrawn = (*effects.dropped, *effects.touched, *back, *effects.shown)
    fields = {"account": _account(effects), "tensors": tensors, "redrawn": redrawn}
    return fields | {"did": _did(effects)} if any(fields.values()) else {}


def opening(effects: Effects) -> dict[str, Any]:
    """The fields of a recording's first step, whose tensors were there before."""
    bound = (replace(tensor, effect="") for tensor in effects.bound)
    return {"redrawn": (*effects.dropped, *effects.touched, *effects.changed, *bound)}


def _account(effects: Effects) -> str:
    bindings, changes, losses = Bindings(effects), Changes(effects), Losses(effects)
    sentences = chain(
        *(bindings.new(), bindings.found(), bindings.views(), bindings.same()),
        *(bindings.without_a_copy(), changes.named(), changes.unnamed(), _copies(bindings)),
        *(losses.unnamed(), losses.freed()),
    )
    # A variable keeps its case, even at the start.
    return " ".join(f"T{text[1:]}" if text.startswith("the ") else text for text in sentences)


def _did(effects: Effects) -> tuple[str, ...]:
    seen = effects.seen
    did = {
        "view": any(tensor.effect == "view" for tensor in effects.bound),
        "copy": bool(seen.copy_count),
        "write": bool(effects.sees or seen.unfollowed_writes),
    }
    return tuple(what for what, is_so in did.items() if is_so)


def _copies(phrases: Phrases) -> Sentences:
    """Tell of the copies that are no new tensor: temporaries, and copies into old tensors."""
    effects = phrases.effects
    new = by_storage(tensor for tensor in effects.bound if tensor.effect == "new")
    births = (effects.seen.births[group[0].block] for group in new if len(new) <= SPELLED_OUT)
    told = {id(birth.copy) for birth in births if birth}
    copies = [copy for copy in effects.seen.copies if id(copy) not in told]
    count = effects.seen.copy_count - (len(effects.seen.copies) - len(copies))
    for copy in copies if count <= SPELLED_OUT else [c for c in copies if c.wasted_write][:1]:
        what = phrases.source(copy.source)
        size = rounded_bytes(copy.nbytes)
        text = f"{copy.operator} copied {f'{what} ({size})' if what else size}"
        yield f"{text}: {copy.reason}." if copy.reason else f"{text}."
        if copy.wasted_write:
            yield "The write went to that copy, which was then thrown away."
    if count > SPELLED_OUT:
        operators = [name for name, _ in Counter(c.operator for c in copies).most_common()]
        if len(operators) > _OPERATORS_NAMED or count > len(copies):
            operators[_OPERATORS_NAMED:] = ["others"]
        total = f", {rounded_bytes(sum(c.nbytes for c in copies))} in all"
        made = f"{joined(operators)} made {count:,} copies"
        yield f"{made}{total if count == len(copies) else ''}."
