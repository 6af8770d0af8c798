"""A process for the tests to look into. It reports what torch says of its tensors, then waits."""

import ctypes
import gc
import json
import select
import sys
import threading
import warnings

import numpy as np
import torch

warnings.simplefilter("ignore")
torch.manual_seed(0)
ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_ulong(-1))  # PR_SET_PTRACER_ANY, for gdb


def dense():
    base = torch.arange(24.0).reshape(2, 3, 4).clone()
    complex_ = torch.randn(3, dtype=torch.complex64)
    with torch.inference_mode():
        inference = torch.randn(3)
    tensors = {
        "base": base,
        "view": base.transpose(0, 2)[1:, ::2],
        "scalar": torch.tensor(2.5),
        "empty": torch.empty(0, 3),
        "expanded": torch.randn(3, 1).expand(3, 5),
        "rank 7": torch.randn(2, 1, 2, 1, 2, 1, 3),
        "rank 20": torch.randn([1] * 19 + [3]),
        "channels last": torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last),
        "conjugate": complex_.conj(),
        "negative": complex_.conj().imag,
        "inference": inference,
        "shared": torch.randn(5).share_memory_(),
        "large": torch.randn(1500, 1000).t(),
        "held": torch.randn(2**18),
        "pin": torch.randn(2**19)[5:8],
        "detached pin": torch.randn(2**19)[:2].detach(),
    }
    tensors["view of held"] = tensors["held"][:3]
    for name in ("bool", "uint8", "int16", "int64", "float16", "bfloat16", "float64", "complex32"):
        tensors[name] = (torch.randn(6) * 9).round().clamp(min=0).to(getattr(torch, name))
    for name in dir(torch):
        if name.startswith(("float8_e4m3", "float8_e5m2")):
            tensors[name] = torch.arange(256).to(torch.uint8).view(getattr(torch, name))
    thread = threading.Thread(target=lambda: tensors.update(threaded=torch.randn(7)))
    thread.start()
    thread.join()
    return tensors


def transformer():
    model = torch.nn.Transformer(16, 2, 2, 2, 32)
    model(torch.randn(5, 3, 16), torch.randn(4, 3, 16)).square().sum().backward()
    parameters = {f"model.{name}": each for name, each in model.named_parameters()}
    return parameters | {f"{name}.grad": each.grad for name, each in parameters.items()}


def others():
    outrun = torch.ones(10)
    outrun.storage().resize_(2)
    return {
        "sparse": torch.eye(3).to_sparse(),
        "csr": torch.eye(3).to_sparse_csr(),
        "mkldnn": torch.ones(2, 2).to_mkldnn(),
        "quantized": torch.quantize_per_tensor(torch.arange(4.0), 0.5, 1, torch.qint8),
        "nested": torch.nested.nested_tensor([torch.ones(2), torch.ones(3)]),
        "meta": torch.empty(2**30, device="meta"),
        "rank 300": torch.ones([1] * 300),
        "outrun": outrun,
    }


def values(tensor):
    tensor = tensor.detach().resolve_conj().resolve_neg()
    if tensor.is_complex():
        return tensor.to(torch.complex64).numpy()
    is_narrow = "bfloat" in str(tensor.dtype) or "float8" in str(tensor.dtype)
    return (tensor.float() if is_narrow else tensor).numpy()


def describe(tensor):
    return {
        "address": tensor._cdata,
        "sizes": list(tensor.shape),
        "strides": list(tensor.stride()),
        "storage_offset": tensor.storage_offset(),
        "dtype": str(tensor.dtype).removeprefix("torch."),
        "device": str(tensor.device),
        "nbytes": tensor.numel() * tensor.element_size(),
    }


plain, special = dense() | transformer(), others()
np.savez(sys.argv[1], **{name: values(each) for name, each in plain.items()})

# Tensors of a shape that no other has: one in seven lives on, among the remains of the rest.
churn = [torch.empty(11, 13)[:, :] + 0 for _ in range(3000)][::7]
junk = [torch.empty(i % 40, dtype=torch.uint8) for i in range(1000)]
weakly_held = torch.empty(17, 19)
weak = torch._C._WeakTensorRef(weakly_held)
del weakly_held
vptr = ctypes.c_int64.from_address(churn[0]._cdata).value
strays = torch.tensor([vptr, 2**32 + 1, 1, 0] * 50 + [vptr] * 50)
gc.collect()

report = {
    "version": torch.__version__,
    "folder": torch.__path__[0],
    "plain": {name: describe(each) for name, each in plain.items()},
    "special": {name: each._cdata for name, each in special.items()},
    "churn": [each._cdata for each in churn],
}
print(json.dumps(report), flush=True)
while sys.stdin.readline():  # One line starts a spell of change, and the next ends it.
    while not select.select([sys.stdin], [], [], 0)[0]:
        busy = [torch.ones([2] * (i % 8)) for i in range(5000)]
        busy = [torch.ones(2**18) for _ in range(20)]
    sys.stdin.readline()
    busy = None
    print("at rest", flush=True)
