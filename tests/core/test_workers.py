import threading

import pytest

from hortega.core.workers import checkpoint, count_workers, spread


@pytest.mark.parametrize("workers", [1, 3])
def test_outcomes_come_in_order_and_jobs_are_drawn_lazily(workers):
    jobs = iter(range(1000))
    outcomes = spread(lambda job: job * job, jobs, workers)
    assert [next(outcomes) for _ in range(5)] == [0, 1, 4, 9, 16]
    assert next(jobs) <= 5 + 2 * workers


def test_work_inside_a_job_stays_on_its_thread_by_default():
    outside = count_workers(None)
    assert list(spread(lambda _: count_workers(None), range(3), 2)) == [1, 1, 1]
    assert list(spread(lambda _: count_workers(None), range(3), 1)) == [1, 1, 1]
    assert count_workers(None) == outside


def test_a_failure_stops_the_other_jobs():
    started = threading.Event()

    def work(job):
        if job == 0:
            started.wait()
            raise ZeroDivisionError
        started.set()
        while True:
            checkpoint()

    with pytest.raises(ZeroDivisionError):
        list(spread(work, range(2), 2))
