"""Test a helper's layout, its allocations, and how it takes a failed malloc. Needs no torch."""

import pytest

from layout import testing


def channels_first(image):
    """The code under test. It works on real and simulated tensors alike."""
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
