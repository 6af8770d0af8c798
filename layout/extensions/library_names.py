"""What the name of a library's file tells."""

from __future__ import annotations

import re
from collections.abc import Iterable

_LIBRARY = re.compile(r"\.(so(\.\d[\d.a-z]*)?|pyd|dll|dylib)$", re.IGNORECASE)
_TORCHS = re.compile(
    r"(lib)?((c10|torch)(_(cpu|python|global_deps|cuda\w*|nvshmem|hip|xpu))?|shm|caffe2_nvrtc)"
    r"\.(so[.\d]*|dll|([\d.]+\.)?dylib)"
)
_ACCELERATORS = {
    "CUDA": re.compile(
        r"(lib)?((c10|torch|caffe2)_(cuda|nv)|nccl|nv(rtc|jpeg|JitLink|ToolsExt|shmem)"
        r"|cu(dart|blas|blasLt|dnn|fft|rand|solver|sparse|pti|file)(64|[.-]))",
        re.IGNORECASE,
    ),
    "ROCm": re.compile(r"(lib)?((c10|torch)_hip|amdhip|hip(blas|rtc|sparse)|rocblas|rccl|MIOpen)"),
    "XPU": re.compile(r"(lib)?((c10|torch)_xpu|sycl)"),
}


def is_library(name: str) -> bool:
    return _LIBRARY.search(name) is not None


def is_torchs(name: str) -> bool:
    """Whether this is one of the libraries that torch itself is made of."""
    return _TORCHS.fullmatch(name) is not None


def accelerator(name: str) -> str | None:
    """`CUDA`, `ROCm` or `XPU`, for a library that only such a build of torch brings.

    None for the driver, `libcuda.so.1`, which comes with the machine.
    """
    return next((kind for kind, pattern in _ACCELERATORS.items() if pattern.match(name)), None)


def accelerator_among(names: Iterable[str]) -> str | None:
    """The accelerator of the first of these libraries that is for one."""
    return next(filter(None, map(accelerator, names)), None)


def cuda_major(name: str) -> str | None:
    """`12`, for `libcudart.so.12` or `cudart64_12.dll`. None for any other library."""
    match = re.match(r"libcudart[^.]*\.so\.(\d+)|cudart64_(\d\d)", name)
    return (match[1] or match[2]) if match else None
