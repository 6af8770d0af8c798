"""Did that copy? Run `c10-layout trace examples/views.py` to see."""

import torch

x = torch.arange(6.0).view(2, 3)
y = x.t()
z = y.contiguous()
x[0, 0] = 9
