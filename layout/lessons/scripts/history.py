"""How TensorImpl shrank, and what breaks in code built for the wrong release."""

from itertools import pairwise

import layout

yours = layout.Simulator().release
structs = {release.name: release.struct("TensorImpl") for release in layout.releases()}
first = next(iter(structs))

t = layout.Simulator(first).empty((2, 3), device="meta")  # one step
print(f"In torch {first}, a TensorImpl takes {structs[first].size} bytes.")

for old, new in pairwise(structs):
    if structs[old].size != structs[new].size:
        t = layout.Simulator(new).empty((2, 3), device="meta")  # one step
        was = {field.name: field.size for field in structs[old]}
        cut = [field for field in structs[new] if field.size < was.get(field.name, 0)]
        causes = [
            f"{field.name} went from {was[field.name]} bytes to {field.size}" for field in cut
        ]
        print(
            f"In {new} it drops from {structs[old].size} to {structs[new].size} bytes: "
            f"{' and '.join(causes)}. All that follows moves up: numel_ was at "
            f"{structs[old]['numel_'].offset}, and is at {structs[new]['numel_'].offset}."
        )

other = first if structs[first].size != structs[yours.name].size else list(structs)[-1]
t = layout.Simulator(yours).empty((2, 3), device="meta")  # one step
wrong = structs[other]["numel_"]
there = next((f.path for f in structs[yours.name].leaves if f.offset == wrong.offset), "nothing")
print(
    f"Accessors such as numel() are inline, so their offsets are compiled into every extension. "
    f"Here is a tensor of torch {yours}. Code built for {other} reads numel_ at {wrong.offset}, "
    f"where this one has {there}. It gets {wrong.read(bytes(t))} for {t.numel()}, and no error."
)

print(f"Question: what does dim() give for this tensor, in that code built for {other}?")
rank = structs[other]["sizes_and_strides_.size_"]
print(f"Answer: {rank.read(bytes(t))}, from offset {rank.offset}. The true rank is {t.dim()}.")
print("Question: if two releases agree on the size of TensorImpl, do they agree on its fields?")
changed = [
    new
    for old, new in pairwise(structs)
    if structs[old].size == structs[new].size
    and any(
        change.struct == "TensorImpl" and change.kind != "trait" for change in layout.diff(old, new)
    )
]
print(f"Answer: they changed at the same size in {', '.join(changed)}. `c10-layout diff` says how.")
