"""A replay swaps the addresses in printed text, so their length must not shape a byte map."""

import re
from dataclasses import replace

import pytest

import layout


def wrapping(snapshot):
    """The text, less its addresses and raw bytes."""
    return re.sub(r"0x[0-9a-f]+|\b[0-9a-f]{2}\b", "", str(snapshot))


def in_headings(snapshot, address):
    return replace(snapshot, regions=[replace(each, address=address) for each in snapshot.regions])


def in_problems(snapshot, address):
    return replace(snapshot, problems=[f"{'x' * n} is at {address:#x}" for n in range(45, 65)])


def in_pointers(snapshot, address):
    regions = []
    for region in snapshot.regions:
        data = bytearray(region.data)
        for field in region.struct or ():
            if field.is_pointer:
                field.write(data, address)
        regions.append(replace(region, data=bytes(data)))
    return replace(snapshot, regions=regions)


@pytest.mark.parametrize("put", [in_headings, in_problems, in_pointers])
def test_lines_break_in_the_same_places_however_long_an_address_is(put):
    snapshot = layout.inspect(layout.Simulator("2.13").empty("n=2,1,1,1,1,3"))
    short, long = put(snapshot, 0x10), put(snapshot, 0x7FFF_FFFF_0000)
    assert "0x7fffffff0000" in str(long)
    assert wrapping(short) == wrapping(long)
