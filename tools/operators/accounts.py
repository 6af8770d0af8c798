"""Every operator of torch 2.13 that `check_kernel` flags, and why."""

from dataclasses import dataclass

_VIEWS_THE_STORAGE = "its result is defined by the storage, and not by the values"
_UNWRITTEN = "it returns memory that it has not written"

BY_DESIGN = {
    "as_strided": _VIEWS_THE_STORAGE,
    "as_strided.partial_views": _VIEWS_THE_STORAGE,
    "as_strided_copy": _VIEWS_THE_STORAGE,
    "as_strided_scatter": _VIEWS_THE_STORAGE,
    "resize_": _VIEWS_THE_STORAGE,
    "empty_like": _UNWRITTEN,
    "new_empty": _UNWRITTEN,
    "new_empty_strided": _UNWRITTEN,
}


@dataclass(frozen=True)
class Bug:
    """`reproduction` needs only torch, and leaves `wrong` and `right`, which should be equal."""

    operators: tuple[str, ...]
    reproduction: str


BUGS = [
    Bug(
        ("gather",),
        """
        x, rows = torch.arange(6.0).view(3, 2), torch.tensor([[0], [2], [0], [0]]).int()[:2]
        wrong = x.gather(0, rows.expand(2, 2))
        right = x.gather(0, rows.expand(2, 2).contiguous())
        """,
    ),
    Bug(
        ("median", "nanmedian"),
        """
        x = torch.tensor([1.0, 2.0, 3.0])[:1].expand(3)
        wrong = x.median(0).values
        right = x.contiguous().median(0).values
        """,
    ),
    Bug(
        ("native_group_norm",),
        """
        x, weight = torch.arange(4.0).view(1, 2, 2), torch.arange(1.0, 5.0)[::2]
        wrong = torch.native_group_norm(x, weight, None, 1, 2, 2, 1, 1e-5)[0]
        right = torch.native_group_norm(x, weight.contiguous(), None, 1, 2, 2, 1, 1e-5)[0]
        """,
    ),
    Bug(
        ("nn.functional.gelu",),
        """
        x, wrong = torch.ones(2, 2), torch.zeros(2, 2).t()
        torch.ops.aten.gelu.out(x, out=wrong)
        right = torch.nn.functional.gelu(x)
        """,
    ),
    Bug(
        ("nn.functional.avg_pool3d",),
        """
        x, wrong = torch.arange(4.0).view(1, 1, 2, 2), torch.zeros(1, 1, 2, 2).mT
        torch.nn.functional.avg_pool3d(x, 1, out=wrong)
        right = torch.nn.functional.avg_pool3d(x, 1)
        """,
    ),
    Bug(
        ("narrow_copy",),
        """
        x, wrong = torch.arange(4.0).view(2, 2), torch.zeros(2, 2).t()
        torch.narrow_copy(x, 0, 0, 2, out=wrong)
        right = torch.narrow_copy(x, 0, 0, 2)
        """,
    ),
    Bug(
        ("tril", "triu", "lu_unpack", "linalg.lu"),
        """
        x, wrong = torch.arange(16.0).view(2, 2, 2, 2), torch.zeros(4, 2, 2, 2)[:2].transpose(0, 1)
        torch.tril(x, out=wrong)
        right = torch.tril(x)
        """,
    ),
    Bug(
        ("native_batch_norm", "_native_batch_norm_legit"),
        """
        x = torch.arange(8.0).view(1, 2, 2, 2).to(memory_format=torch.channels_last)
        args, out = (x, *[None] * 4, True, 0.1, 1e-5), (torch.zeros(x.shape), *torch.zeros(2, 2))
        wrong, right = (torch.native_batch_norm(*args, out=each)[0] for each in (out, None))
        """,
    ),
    Bug(
        ("nn.functional.batch_norm",),
        """
        x, wrong, right = torch.ones(2, 1), torch.zeros(1).cfloat().conj().imag, torch.zeros(1)
        for mean in (wrong, right):
            torch.nn.functional.batch_norm(x, mean, torch.ones(1), training=True)
        """,
    ),
    Bug(
        ("_weight_int8pack_mm",),
        """
        x, weight, scales = torch.ones(1, 32), torch.ones(4, 32).char(), torch.arange(8.0)[::2]
        wrong = torch._weight_int8pack_mm(x, weight, scales)
        right = torch._weight_int8pack_mm(x, weight, scales.contiguous())
        """,
    ),
    Bug(
        ("_weight_int4pack_mm_for_cpu",),
        """
        weight = torch._convert_weight_to_int4pack_for_cpu(torch.ones(16, 32).int(), 1)
        x, scales = torch.ones(1, 32), torch.arange(64.0).view(1, 16, 4)[..., ::2]
        wrong = torch._weight_int4pack_mm_for_cpu(x, weight, 32, scales)
        right = torch._weight_int4pack_mm_for_cpu(x, weight, 32, scales.contiguous())
        """,
    ),
    Bug(
        ("linalg.det", "logdet", "linalg.slogdet"),
        """
        x = torch.tensor([[1j, 2j], [1j, 5j]]).conj().imag.requires_grad_()
        (wrong,) = torch.autograd.grad(x.det(), x)
        (right,) = torch.autograd.grad(x.contiguous().det(), x)
        """,
    ),
]

ACCOUNTED = {*BY_DESIGN, *(name for bug in BUGS for name in bug.operators)}
