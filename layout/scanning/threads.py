"""Share work among threads, without leaving any of them idle."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")


def map_ahead(
    work: Callable[[_Job], _Result],
    jobs: Iterator[_Job],
    helpers: int,
    lead: Callable[[_Result], int],
) -> Iterator[_Result]:
    """Like `map`, but `helpers` threads work ahead, by `lead(result)` jobs after each result.

    The caller takes a job rather than wait. One more thread in its place would at times outnumber
    the cores, and all stand still while the one that holds the GIL has no core.
    """
    if not helpers:
        yield from map(work, jobs)
        return
    queue: deque[tuple[Future[_Result], _Job]] = deque()
    done_here: dict[Future[_Result], _Result] = {}
    wanted = helpers + 1
    with ThreadPoolExecutor(helpers) as pool:
        while True:
            more = islice(jobs, max(0, wanted - len(queue)))
            queue += ((pool.submit(work, job), job) for job in more)
            if not queue:
                return
            first, _ = queue.popleft()
            for later, job in queue:
                if first.done():
                    break
                if later not in done_here and later.cancel():
                    done_here[later] = work(job)
            result = done_here.pop(first) if first in done_here else first.result()
            wanted = max(helpers + 1, lead(result))
            yield result
