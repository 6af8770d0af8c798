"""The files in tests/measured/: what the compiler and the real library said, for each release."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from layout.abi import Field, Struct
from layout.verify.measured import Measured

FOLDER = Path(__file__).resolve().parents[2] / "tests" / "measured"


def load(release: str) -> dict[str, Any]:
    path = FOLDER / f"{release}.json"
    return json.loads(path.read_text("utf-8")) if path.exists() else {}


def save(release: str, record: dict[str, Any], folder: Path = FOLDER) -> Path:
    path = folder / f"{release}.json"
    path.write_text(_dumps(record) + "\n", "utf-8")
    return path


def layouts(own: Measured, other: Measured) -> dict[str, Any]:
    """The compiler's keys of a record. Of the other ABI, it keeps the structs that differ."""
    structs, others = _structs(own), _structs(other)
    return {
        "structs": structs,
        "structs_with_other_abi": {k: v for k, v in others.items() if v != structs[k]},
        "enums": own.enums,
    }


def measured(record: dict[str, Any], *, cxx11_abi: bool) -> Measured:
    """The reverse of `layouts`, for one ABI."""
    structs = record["structs"]
    if cxx11_abi != record["cxx11_abi"]:
        structs = structs | record["structs_with_other_abi"]
    return Measured(
        {k: Struct(k, v["size"], 0, "", _fields(v["fields"])) for k, v in structs.items()},
        record["enums"],
    )


def _structs(found: Measured) -> dict[str, Any]:
    return {k: {"size": v.size, "fields": _rows(v.fields)} for k, v in found.structs.items()}


def _rows(fields: Iterable[Field]) -> list[list[Any]]:
    """Each is the name, bit offset, bit width and type, and then the members if it has any."""
    rows = []
    for field in fields:
        marks = "*" * field.is_pointer + ":" * field.is_bit_field
        type_ = field.type + marks + (f"[{field.count}]" if field.count else "")
        nested = [_rows(field.fields)] if field.fields else []
        rows.append([field.name, field.bit_offset, field.bit_width, type_, *nested])
    return rows


def _fields(rows: list[list[Any]], prefix: str = "") -> tuple[Field, ...]:
    fields = []
    for name, bit_offset, bit_width, spelling, *nested in rows:
        type_, _, count = spelling.rstrip("]").partition("[")
        fields.append(
            Field(
                name,
                prefix + name,
                type_.rstrip("*:"),
                bit_offset,
                bit_width,
                doc="",
                is_pointer=type_.endswith("*"),
                is_bit_field=type_.endswith(":"),
                count=int(count) if count else None,
                fields=_fields(nested[0], f"{prefix}{name}.") if nested else (),
            )
        )
    return tuple(fields)


def _dumps(value: Any, indent: str = "") -> str:
    """JSON with one field to a line, so that a change reads well in a diff."""
    inner = indent + " "
    if isinstance(value, dict) and not all(isinstance(each, int) for each in value.values()):
        items = (f"{inner}{json.dumps(key)}: {_dumps(each, inner)}" for key, each in value.items())
        return "{\n" + ",\n".join(items) + f"\n{indent}}}"
    if isinstance(value, list) and value and isinstance(value[0], list):
        return "[\n" + ",\n".join(inner + json.dumps(row) for row in value) + f"\n{indent}]"
    return json.dumps(value)
