"""The scan's way of sharing chunks among threads."""

import threading

import pytest

from layout.scanning.threads import map_ahead


@pytest.mark.parametrize("helpers", [0, 1, 2])
def test_each_job_is_done_once_and_results_keep_their_order(helpers):
    done = []

    def square(job):
        done.append(job)
        return job * job

    squares = map_ahead(square, iter(range(500)), helpers, lambda result: result % 11)
    assert list(squares) == [n * n for n in range(500)]
    assert sorted(done) == list(range(500))


def test_the_caller_works_while_a_helper_is_busy():
    both_are_working = threading.Barrier(2, timeout=30)

    def work(job):
        both_are_working.wait()
        return threading.current_thread()

    first, second = map_ahead(work, iter(range(2)), 1, lambda result: 2)
    assert second is threading.current_thread() is not first


@pytest.mark.parametrize(("helpers", "taken"), [(0, 2), (1, 6)])
def test_jobs_are_taken_only_so_far_ahead(helpers, taken):
    jobs = iter(range(100))
    results = map_ahead(abs, jobs, helpers, lambda result: 5)
    assert (next(results), next(results)) == (0, 1)
    assert next(jobs) == taken


@pytest.mark.parametrize("helpers", [0, 1])
def test_an_error_reaches_the_caller(helpers):
    with pytest.raises(ZeroDivisionError):
        list(map_ahead(lambda job: 1 / job, iter(range(-20, 20)), helpers, lambda result: 8))
