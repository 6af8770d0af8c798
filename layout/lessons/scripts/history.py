"""How TensorImpl shrank, and what breaks in code built for the wrong release."""

from itertools import pairwise

import layout

yours = layout.Simulator().release
releases = layout.releases(yours.platform)
structs = {release: release.struct("TensorImpl") for release in releases}
first = releases[0]

t = layout.Simulator(first).empty((2, 3), device="meta")  # one step
print(
    "Behind every tensor is a C++ struct, a TensorImpl: a row of fields, each at a fixed offset, "
    f"or distance in bytes from the start. In torch {first} it takes {len(bytes(t))} bytes, and "
    f"numel_ is at offset {structs[first]['numel_'].offset}."
)

for old, new in pairwise(releases):
    if structs[old].size != structs[new].size:
        t = layout.Simulator(new).empty((2, 3), device="meta")  # one step
        was = {field.name: field.size for field in structs[old]}
        cut = [field for field in structs[new] if field.size < was.get(field.name, 0)]
        causes = [f"{each.name} went from {was[each.name]} bytes to {each.size}" for each in cut]
        print(
            f"In {new} it drops from {structs[old].size} to {len(bytes(t))} bytes: "
            f"{' and '.join(causes)}. Every later field starts sooner: numel_ was at "
            f"{structs[old]['numel_'].offset}, and is at {structs[new]['numel_'].offset}."
        )

other = first if structs[first].size != structs[yours].size else releases[-1]
t = layout.Simulator(yours).empty((2, 3), device="meta")  # one step
wrong = structs[other]["numel_"]
there = next((f.path for f in structs[yours].leaves if f.offset == wrong.offset), "nothing")
print(
    "A C++ extension does not look fields up by name: the compiler builds their offsets into it. "
    f"Here is a tensor of torch {yours}. Code built for {other} reads numel_ at {wrong.offset}, "
    f"where this one has {there}. It gets {wrong.read(bytes(t))} for {t.numel()}, and no error."
)

print(f"Question: what does dim() give for this tensor, in that code built for {other}?")
rank = structs[other]["sizes_and_strides_.size_"]
print(
    f"Answer: {rank.read(bytes(t))}, from offset {rank.offset}. The true number of dimensions, in "
    f"size_, is {t.dim()}."
)

print("Question: if two releases agree on the size of TensorImpl, do they agree on its fields?")
changed = [
    str(new)
    for old, new in pairwise(releases)
    if structs[old].size == structs[new].size
    and any(each.struct == "TensorImpl" and each.kind != "trait" for each in layout.diff(old, new))
]
print(
    f"Answer: no. They changed at the same size in {', '.join(changed)}. The command c10-layout "
    "diff says how."
)
