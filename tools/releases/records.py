"""The files tests/measured/RELEASE.json: what compilers measured in each platform's wheel.

A record's `layouts` has an entry for each platform and string ABI. On disk, each entry but the
first keeps only the structs and enums in which it differs from the first.
"""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from layout.abi import Field, Release, Struct
from layout.verify.measured import Measured

FOLDER = Path(__file__).resolve().parents[2] / "tests" / "measured"

_TABLES = ("structs", "enums")


def load(name: str, folder: Path = FOLDER) -> dict[str, Any]:
    path = folder / f"{name}.json"
    record = json.loads(path.read_text("utf-8")) if path.exists() else {}
    layouts = list(record.setdefault("layouts", {}).values())
    for each in layouts[1:]:
        for table in _TABLES:
            whole = layouts[0][table] | each[table]
            each[table] = {k: v for k, v in whole.items() if v is not None}
    return {"wheels": {}, **record}


def save(name: str, record: dict[str, Any], folder: Path = FOLDER) -> Path:
    layouts = {k: dict(v) for k, v in record["layouts"].items()}
    first, *rest = list(layouts.values()) or [{}]
    for each in rest:
        for table in _TABLES:
            ours, base = each[table], first[table]
            each[table] = {k: ours.get(k) for k in base | ours if ours.get(k) != base.get(k)}
    path = folder / f"{name}.json"
    path.write_text(_dumps(record | {"layouts": layouts}) + "\n", "utf-8")
    return path


def key(release: Release) -> str:
    """The name of a release's entry in `layouts`."""
    return " ".join(filter(None, (release.platform, release.string_abi)))


def entry(found: Measured) -> dict[str, Any]:
    return {"constants": found.constants, "structs": _structs(found), "enums": found.enums}


def measured(release: Release) -> Measured:
    """The reverse of `entry`, from the committed record."""
    found = load(release.name)["layouts"][key(release)]
    structs = found["structs"].items()
    return Measured(
        {
            name: Struct(name, each["size"], 0, "", _fields(each["fields"]))
            for name, each in structs
        },
        found["enums"],
        found["constants"],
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
        items = (f"{inner}{json.dumps(k)}: {_dumps(each, inner)}" for k, each in value.items())
        return "{\n" + ",\n".join(items) + f"\n{indent}}}"
    if isinstance(value, list) and value and isinstance(value[0], list):
        return "[\n" + ",\n".join(inner + json.dumps(row) for row in value) + f"\n{indent}]"
    return json.dumps(value)
