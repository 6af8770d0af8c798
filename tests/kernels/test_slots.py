"""A slot reuses its memory from run to run, and a kernel must not be able to tell."""

import itertools

import pytest

pytestmark = pytest.mark.oracle


@pytest.mark.parametrize("dtype", ["uint8", "float32", "complex128"])
def test_nothing_is_left_of_the_run_before(torch, dtype):
    from layout.kernels.slots import Slot

    example = torch.arange(1, 36).view(5, 7).to(getattr(torch, dtype))
    reused = Slot(example, 0, "x", 0)

    def laid(slot, placement, with_decoys):
        tensor = slot.place(placement, slot.repeated(placement), with_decoys)
        assert slot.is_intact()
        return torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage())

    runs = list(itertools.product(reused.placements, (False, True)))
    fresh = {run: laid(Slot(example, 0, "x", 0), *run).clone() for run in runs}
    for run in itertools.chain.from_iterable(itertools.permutations(runs, 2)):
        assert torch.equal(laid(reused, *run), fresh[run]), run


def test_a_stray_write_far_away_is_gone_by_the_next_run(torch):
    from layout.kernels.slots import Slot

    slot = Slot(torch.ones(5, 7), 0, "x", 0)
    for _ in range(2):
        storage = slot.place(slot.plain, slot.values, False).untyped_storage()
        last = torch.empty(0).set_(storage)[-1]
        assert last.isnan()
        last.zero_()
        assert not slot.is_intact()
