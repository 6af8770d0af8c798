"""Find a kernel's layout bugs. Then test a helper's allocations, and a malloc that fails."""

import pytest
import torch

from layout import testing


def scale(x, weight):
    """Stands for a C or Triton kernel: it finds each weight by counting from the data pointer."""
    return x * weight.as_strided(weight.shape, (1,))


def mended_scale(x, weight):
    return scale(x, weight.contiguous())


def test_the_mended_kernel_is_right_in_every_layout():
    x, weight = torch.randn(4, 6, requires_grad=True), torch.randn(6)
    testing.check_kernel(mended_scale, (x, weight), reference=torch.mul)


def test_the_first_one_is_not():
    with pytest.raises(AssertionError, match=r"`weight` .* read it as if it were contiguous"):
        testing.check_kernel(scale, (torch.randn(4, 6), torch.randn(6)))


def channels_first(image):
    """It works on real and simulated tensors alike."""
    return image.permute(2, 0, 1).unsqueeze(0)


@pytest.mark.c10_releases("2.1", "2.13")
def test_the_result_is_a_channels_last_view(c10_sim):
    image = c10_sim.empty((4, 5, 3))
    batch = channels_first(image)
    testing.assert_shared_storage(batch, image)
    with testing.assert_no_allocation(c10_sim):
        batch.contiguous("channels_last")


def test_a_failed_allocation_leaves_nothing_behind():
    sweep = testing.sweep_allocations(lambda sim: channels_first(sim.empty((4, 5, 3))))
    sweep.assert_clean()


if __name__ == "__main__":
    raise SystemExit(pytest.main([__file__, "-q"]))
