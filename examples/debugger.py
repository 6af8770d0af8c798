"""Find the tensor that would crash the next kernel, without touching its data.

Sharded training frees a parameter by resizing its storage to 0. Views of it keep their shapes.
"""

import torch

import layout

model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Linear(8, 2))
tensors = {**dict(model.named_parameters()), "cached transpose": model[1].weight.t()}
model[1].weight.untyped_storage().resize_(0)

for name, tensor in tensors.items():
    snapshot = layout.inspect(tensor)
    print(f"{name:<17}{snapshot.sizes!s:<8}{'; '.join(snapshot.problems) or 'fine'}")

print()
print(layout.inspect(tensors["cached transpose"]).storage)
