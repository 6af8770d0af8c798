"""Read a tensor's numel straight from its TensorImpl, as a launcher does, and plan an upgrade."""

import ctypes

import torch

import layout

tensor = torch.empty(7, 11, 13)
release = layout.inspect(tensor).release  # Inspecting first proves that the layout is known.
field = release.struct("TensorImpl")["numel_"]
numel = ctypes.c_int64.from_address(tensor._cdata + field.offset).value
print(f"torch {release} keeps numel_ at byte {field.offset}, and there it reads {numel}")

print("\nCode that was built for 2.9 has to follow these fields:")
for change in layout.diff("2.9", "2.13", "TensorImpl"):
    if change.kind == "moved" and change.name in ("storage_offset_", "numel_", "data_type_"):
        print(f"  {change.name} moves from byte {change.old.offset} to {change.new.offset}")
