"""`explain` on a billion elements, and indexing with many indices."""

import time

import layout


def _best(work, rounds: int = 20) -> float:
    times = []
    for _ in range(rounds):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def explain() -> tuple[float, float]:
    """Seconds for two views that overlap: with a billion elements each, then with a thousand."""
    with layout.Simulator("2.13") as sim:

        def seconds(size: int) -> float:
            windows = sim.empty(2 * size, 2 * size, device="meta").unfold(1, size, 1)
            pair = windows[::2, 1:], windows[size:, :size].transpose(0, 2)
            kinds = [finding.kind for finding in layout.explain(*pair).findings]
            if kinds[:4] != ["shares storage", "shares elements", "overlap", "overlap"]:
                raise RuntimeError(f"explain found {kinds}")
            return _best(lambda: layout.explain(*pair))

        return seconds(1000), seconds(10)


def indexing() -> tuple[float, float]:
    """Seconds for each index, among 30,000 of them and then among 3,000."""
    with layout.Simulator("2.13") as sim:

        def seconds(rank: int) -> float:
            tensor, index = sim.empty([1] * rank), (0,) * rank
            return _best(lambda: tensor[index], rounds=3) / rank

        return seconds(30_000), seconds(3_000)
