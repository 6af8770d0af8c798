"""What to say when a script asks for a part of torch that a simulator leaves out."""

from __future__ import annotations

_REAL = "`c10-layout trace` runs the script on real torch"

NO_ARITHMETIC = f"a simulator does no arithmetic. Compute on .numpy() or .to_torch(); or {_REAL}"
NO_AUTOGRAD = f"a simulator has no autograd. Use .to_torch(); or {_REAL}"

_COPYING = """
    flip fliplr flipud roll rot90 cat concat concatenate stack hstack vstack dstack column_stack
    gather take take_along_dim index_select masked_select repeat_interleave tril triu diag
"""
_NO_COPY = (
    "it is a copying operator, and is left out. Do it on .numpy(), and give the result to "
    f"sim.tensor; or {_REAL}"
)

_GROUPS = (
    (_COPYING, _NO_COPY),
    ("requires_grad requires_grad_ grad grad_fn backward is_leaf retain_grad detach_", NO_AUTOGRAD),
    ("no_grad enable_grad inference_mode autograd nn optim", NO_AUTOGRAD),
    ("_base _is_view is_set_to", "layout.explain(a, b) says what two tensors share"),
    ("float double half bfloat16 long int short char byte bool type type_as", "use .to(dtype)"),
    ("cuda cpu is_cuda is_cpu is_meta get_device", "use .to('cuda:0'), .to('cpu') and .device"),
    ("is_sparse indices values to_sparse to_dense", "use sim.empty(layout=...) and .layout"),
    ("from_numpy as_tensor asarray Tensor FloatTensor LongTensor", "use sim.tensor, which copies"),
    ("new new_empty new_zeros new_ones new_full new_tensor", "use sim.empty or another factory"),
    ("set_ as_strided_ resize_as_", "use .as_strided, .resize_ or .set_sizes_and_strides"),
    ("tile", "use .repeat"),
    ("is_floating_point is_signed", "look at .dtype"),
    ("dim_order", "look at .stride(), or print layout.explain(tensor)"),
    ("manual_seed seed", "leave it out: sim.rand is the same on every run, and is not torch's"),
)
_ADVICE = {name: advice for names, advice in _GROUPS for name in names.split()}


def missing(owner: str, name: str, otherwise: str = NO_ARITHMETIC) -> AttributeError:
    """The error for an attribute that `owner` lacks. `otherwise` is the advice of last resort."""
    return AttributeError(f"{owner} has no {name}: {_ADVICE.get(name, otherwise)}")


def refuse_autograd(requires_grad: bool) -> None:
    if requires_grad:
        raise TypeError(NO_AUTOGRAD)
