import pickle
from fractions import Fraction

import numpy as np
import pytest

from emplan_ros.core.errors import InputError
from emplan_ros.logs.navsim.pickles import load_plain


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_arrays_and_scalars_load(tmp_path, protocol):
    values = [np.arange(6.0).reshape(2, 3).T, np.array(["vehicle"]), np.float32(2), np.zeros((0, 7)), np.str_("a")]
    (tmp_path / "log.pkl").write_bytes(pickle.dumps(values, protocol))
    np.testing.assert_equal(load_plain(tmp_path / "log.pkl"), values)


def test_no_other_class_is_made(tmp_path):
    (tmp_path / "log.pkl").write_bytes(pickle.dumps([Fraction(1, 2)]))
    with pytest.raises(InputError, match=r"log\.pkl names fractions\.Fraction"):
        load_plain(tmp_path / "log.pkl")


def test_a_cut_file_is_named(tmp_path):
    (tmp_path / "log.pkl").write_bytes(pickle.dumps(np.arange(100))[:-30])
    with pytest.raises(InputError, match=r"log\.pkl is not a whole pickle"):
        load_plain(tmp_path / "log.pkl")
