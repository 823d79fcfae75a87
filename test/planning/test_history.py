import numpy as np
import pytest

from emplan_ros.planning.history import History


def earlier_ones(times_s):
    """For each time, the number of the picture that is given with it, from 1; 0 for none."""
    history = History()
    return [history.earlier(round(time * 1e9), at) or 0 for at, time in enumerate(times_s, 1)]


@pytest.mark.parametrize(("rate_hz", "back"), [(10, 5), (4.8, 2), (2, 1), (30, 15)])
def test_the_earlier_picture_is_the_nearest_to_half_a_second_ago(rate_hz, back):
    assert earlier_ones(np.arange(40) / rate_hz)[-1] == 40 - back


def test_there_is_none_at_first_after_a_gap_and_after_time_runs_back():
    assert earlier_ones([0, 0.3, 0.5, 2.0, 2.5, 1.0, 1.5]) == [0, 0, 1, 0, 4, 0, 6]
