import os
from functools import partial

import pytest

from emplan_ros.core.workers import run_jobs


@pytest.mark.parametrize("workers", [1, 2])
def test_results_come_in_order_and_a_workers_error_is_raised(workers):
    assert run_jobs([partial(pow, 2, power) for power in range(7)], workers, "") == [1, 2, 4, 8, 16, 32, 64]
    assert (os.getpid() in run_jobs([os.getpid] * 2, workers, "")) == (workers == 1)
    with pytest.raises(ZeroDivisionError):
        run_jobs([int, partial(divmod, 1, 0), int], workers, "")
    assert run_jobs([], workers, "") == []
