"""How the simulator scales with the number of tensors, and with their rank."""

import time

import layout


def run(count: int) -> float:
    """Seconds for each tensor, to make `count` of them and then destroy them all."""
    with layout.Simulator("2.13") as sim:
        start = time.perf_counter()
        tensors = [sim.empty((2, 3, 4)) for _ in range(count)]
        for tensor in tensors:
            tensor.destroy()
        elapsed = time.perf_counter() - start
        if sim.heap.blocks:
            raise RuntimeError(f"{len(sim.heap.blocks)} blocks were not returned")
    return elapsed / count


def of_rank(rank: int) -> None:
    """Make, transpose, inspect and print one tensor."""
    with layout.Simulator("2.13") as sim:
        str(layout.inspect(sim.empty([1] * rank).transpose(0, -1)))
