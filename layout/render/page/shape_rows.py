"""Name a shape's slots for what they hold in the middle of a resize.

Rows are labelled by the rank and the block's size, and those are the last things that a resize
brings up to date. Until the statement ends, a slot's name follows its bytes as they are copied.
"""

from __future__ import annotations

from collections.abc import Iterator

from layout.rules.constants import SHAPE_BLOCK
from layout.timeline.steps import BlockState, Row, Span, Step

_POINTER, _INLINE = "outOfLineStorage_", "inlineStorage_"
_HOLDERS = (SHAPE_BLOCK, "SizesAndStrides", "TensorImpl")


class ShapeRows:
    """Relabel a shape's rows while a resize moves them. It must be given every step in order."""

    def __init__(self) -> None:
        self._blocks: dict[int, BlockState] = {}
        self._roles: dict[int, dict[int, str]] = {}
        """By block and offset, what the running statement has put in a slot, such as `size[2]`."""

    def advance(self, step: Step, ends_statement: bool) -> None:
        self._blocks.update((b.number, b) for b in step.blocks if b.kind in _HOLDERS)
        if ends_statement:
            self._roles.clear()
        elif step.dest and step.dest.block in self._blocks:
            self._follow(step.op, step.source, step.dest)

    def rows(self, block: BlockState) -> Iterator[Row]:
        roles = self._roles.get(block.number, {})
        for row in block.rows:
            if row.target and row.path.endswith(f"{_INLINE}[0]"):
                doc = block.release.struct("SizesAndStrides")[_POINTER].doc
                path = row.path.replace(f"{_INLINE}[0]", _POINTER)
                yield row._replace(path=path, doc=doc, role="", state="live")
            elif roles and row.span.start in roles and _is_slot(block, row):
                yield _holding(row, roles[row.span.start], block.data)
            else:
                yield row

    def _follow(self, op: str, source: Span | None, dest: Span) -> None:
        was = self._roles_in(source.block) if source else {}
        roles = self._roles.setdefault(dest.block, {})
        if op == "realloc":
            roles.update(dict.fromkeys(range(0, self._blocks[dest.block].nbytes, 8), ""))
        for at in range(0, dest.nbytes, 8):
            if source and source.block == dest.block and was.get(source.offset + at):
                roles[source.offset + at] = f"old {was[source.offset + at]}"
        for at in range(0, dest.nbytes, 8):
            roles.pop(dest.offset + at, None)
            if source and was.get(source.offset + at):
                roles[dest.offset + at] = was[source.offset + at]

    def _roles_in(self, number: int) -> dict[int, str]:
        block = self._blocks.get(number)
        usual = {row.span.start: row.role for row in block.rows} if block else {}
        return usual | self._roles.get(number, {})


def _is_slot(block: BlockState, row: Row) -> bool:
    return block.kind == SHAPE_BLOCK or _INLINE in row.path or _POINTER in row.path


def _holding(row: Row, role: str, data: bytes) -> Row:
    if not role:
        return row._replace(role="", doc="room that the block has just gained")
    what, _, dim = role.removeprefix("old ").removesuffix("]").partition("[")
    if role.startswith("old "):
        doc = f"where the {what} of dimension {dim} was before it moved"
        return row._replace(role=role, doc=doc, state="dead")
    return row._replace(
        path=row.path.replace(_POINTER, f"{_INLINE}[0]"),
        doc=f"the {what} of dimension {dim}",
        role=role,
        state="unwritten" if row.state == "unwritten" else "live",
        value=row.value and str(int.from_bytes(data[row.span], "little", signed=True)),
    )
