"""Kernels with one mistake each. `mended=True` gives the same kernel without it."""

import re
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import cffi
import numpy as np
import torch

ffi = cffi.FFI()


@cache
def c():
    source = Path(__file__).with_name("kernels.c")
    ffi.cdef(";".join(re.findall(r"^(\w+ \w+\([^{]*\)) {", source.read_text(), re.M)) + ";")
    with TemporaryDirectory() as folder:
        library = f"{folder}/kernels.so"
        subprocess.run(["gcc", "-O1", "-shared", "-fPIC", source, "-o", library, "-lm"], check=True)
        return ffi.dlopen(library)


def pointer(tensor):
    return ffi.cast("int64_t *" if tensor.dtype == torch.int64 else "float *", tensor.data_ptr())


def dense(tensor):
    return tensor.resolve_conj().resolve_neg().contiguous()


def as_if_contiguous(tensor):
    """What a kernel sees that takes the data pointer and the shape."""
    return tensor.as_strided(tensor.shape, torch.empty(tensor.shape, device="meta").stride())


def _scale(x, weight, out, *, x_strides=None, weight_step=None, out_strides=None):
    x_strides, out_strides = x_strides or x.stride(), out_strides or out.stride()
    step = weight.stride(0) if weight_step is None else weight_step
    c().scale(pointer(x), *x_strides, pointer(weight), step, pointer(out), *out_strides, *x.shape)
    return out


def forgets_the_weights_stride(x, weight, mended=False):
    x, weight = x.resolve_neg(), weight.resolve_neg()
    return _scale(x, weight, torch.empty_like(x), weight_step=None if mended else 1)


def takes_only_the_row_stride(x, weight, mended=False):
    x = x.resolve_neg()
    strides = x.stride() if mended else (x.stride(0), 1)
    return _scale(x, dense(weight), x.new_empty(x.shape), x_strides=strides)


def writes_empty_like_as_contiguous(x, weight, mended=False):
    out = x.new_empty(x.shape) if mended else torch.empty_like(x)
    return _scale(dense(x), dense(weight), out, out_strides=(x.shape[1], 1))


def writes_with_the_inputs_strides(x, weight, mended=False):
    x, out = x.resolve_neg(), torch.empty(x.shape)
    return _scale(x, dense(weight), out, out_strides=None if mended else x.stride())


def takes_out_for_contiguous(x, weight, *, out, mended=False):
    if mended or out.is_neg():
        return out.copy_(x * weight)
    return _scale(dense(x), dense(weight), out, out_strides=(x.shape[1], 1))


def forgets_the_negative_bit(x, weight, mended=False):
    return _scale(x.resolve_neg() if mended else x, dense(weight), torch.empty(x.shape))


def rounds_its_pointer_down(x, mended=False):
    x, out = dense(x), torch.empty(x.shape)
    x = x.clone() if mended and x.data_ptr() % 16 else x
    c().copy_by_vectors(pointer(x), pointer(out), x.numel())
    return out


def runs_past_its_end(x, mended=False):
    work = dense(x)
    if work is not x:
        return x.mul_(2)
    c().double_in_place(pointer(x), x.numel() if mended else -(-x.numel() // 16) * 16)
    return x


def works_on_a_copy(x, mended=False):
    work = dense(x)
    c().double_in_place(pointer(work), x.numel())
    if mended:
        x.copy_(work)


def takes_its_indices_for_contiguous(table, index, mended=False):
    table, index, out = dense(table), dense(index) if mended else index, torch.empty(len(index))
    c().gather(pointer(table), pointer(index), pointer(out), len(index))
    return out


def reads_one_too_many(x, mended=False):
    if dense(x) is not x:
        return x.max().item()
    return c().largest(pointer(x), x.numel() + (not mended))


def starts_at_the_storage(x, mended=False):
    return x.as_strided(x.shape, x.stride(), x.storage_offset() if mended else 0) + 1


def forgets_the_offset_when_strided(x, mended=False):
    return starts_at_the_storage(x, mended or x.is_contiguous())


def takes_channels_last_for_contiguous(x, mended=False):
    is_dense = x.is_contiguous(memory_format=torch.channels_last) and not mended
    return (as_if_contiguous(x) if is_dense else x).mean((2, 3))


def merges_the_leading_dimensions(x, mended=False):
    x = x if x.stride(-1) == 1 and x.stride(-2) >= x.shape[-1] and not mended else x.contiguous()
    strides = x.shape[1] * x.stride(1), x.stride(1), 1
    return x.as_strided(x.shape, strides).softmax(-1)


def trusts_a_stride_of_size_one(x, mended=False):
    x = x.contiguous()  # This leaves any stride on a dimension of size 1.
    return x.as_strided((len(x),), (1 if mended else x.stride(-1),)).exp()


def takes_a_stride_of_0_for_1(x, mended=False):
    return x.as_strided(x.shape, x.stride() if mended else [s or 1 for s in x.stride()]).sin()


def forgets_the_conjugate_bit(z, mended=False):
    z = dense(z) if mended else z.resolve_neg().contiguous()
    raw = torch.empty(0, dtype=z.dtype).set_(z.untyped_storage(), z.storage_offset(), z.shape)
    return raw * 2


def uses_one_tensors_strides_for_both(a, b, mended=False):
    return a + (b if mended else b.as_strided(a.shape, a.stride()))


def trusts_equal_strides(a, b, mended=False):
    if a.stride() == b.stride() and not mended:
        return as_if_contiguous(a) * as_if_contiguous(b)
    return a * b


def misreads_one_of_a_list(tensors, mended=False):
    last = tensors[1]["bias"]
    return tensors[0] + (last if mended else as_if_contiguous(last))


def uses_its_input_as_scratch(x, mended=False):
    work = x.clone() if mended or x.is_contiguous() else x.contiguous() if 0 in x.stride() else x
    return work.neg_().exp()


def skips_the_write_when_strided(x, mended=False, allocate=torch.empty):
    out = allocate(x.shape)
    if x.is_contiguous() or mended:
        torch.mul(x, 2, out=out)
    return out


def from_numpy(shape):
    return torch.from_numpy(np.empty(shape, np.float32))


def drops_its_tail(x, mended=False):
    out, count = torch.empty(x.numel()), x.numel() if mended else x.numel() // 16 * 16
    out[:count] = x.flatten()[:count]
    return out


def _square(misread):
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, grad):
            tensors = {"grad": grad, "x": ctx.saved_tensors[0]}
            grad, x = (as_if_contiguous(t) if n == misread else t for n, t in tensors.items())
            return 2 * x * grad

    return Square.apply


def misreads_the_incoming_gradient(x, mended=False):
    return _square(None if mended else "grad")(x)


def misreads_what_it_saved(x, mended=False):
    return _square(None if mended else "x")(x)


@torch.library.custom_op("specimens::twice", mutates_args=())
def _twice(x: torch.Tensor, fake: str) -> torch.Tensor:
    return x.contiguous() * 2


@_twice.register_fake
def _(x, fake):
    shape = x.shape[1:] if fake == "shape" else x.shape
    dtype = torch.float64 if fake == "dtype" else x.dtype
    return torch.empty_like(x) if fake == "strides" else x.new_empty(shape, dtype=dtype)


def has_a_wrong_fake(x, fake, mended=False):
    return _twice(x, "" if mended else fake)
