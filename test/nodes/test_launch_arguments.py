from types import SimpleNamespace

import pytest

from emplan_ros.core.errors import InputError
from emplan_ros.nodes.launch_arguments import check_arguments, left_to_the_planner, parameter_file


def test_a_misspelt_argument_is_refused_unless_it_may_be_for_the_users_own_file(monkeypatch):
    description = SimpleNamespace(get_launch_arguments=lambda: [SimpleNamespace(name="speed_limit")])
    context = SimpleNamespace(argv=["sigterm_timeout:=9", "speedlimit:=0"])
    monkeypatch.setattr("sys.argv", ["ros2", "launch", "my_car", "car.launch.py"])
    check_arguments(context, description)
    monkeypatch.setattr("sys.argv", ["ros2", "launch", "emplan_ros", "planner.launch.py"])
    with pytest.raises(InputError, match="Did you mean speed_limit"):
        check_arguments(context, description)


def test_a_misspelt_node_in_a_parameter_file_is_refused(tmp_path):
    path, text = tmp_path / "réglages.yaml", "/**:\n  ros__parameters: {}\nplanner_server:\n/**/planner:\n"
    path.write_text(text)
    assert parameter_file(str(path)) == str(path)
    path.write_text(f"{text}'/**/behaviour':\n")
    with pytest.raises(InputError, match="Did you mean behavior"):
        parameter_file(str(path))


def test_the_behavior_node_takes_what_only_the_planner_was_given(tmp_path):
    (tmp_path / "car.yaml").write_text(
        "car: {planner: {ros__parameters: {control: true, calibration: car.yaml, cameras: [a]}}}\n"
        "/**/behavior: {ros__parameters: {control: false, calibration: '', cameras: [a, b]}}\n"
    )
    assert left_to_the_planner(tmp_path / "car.yaml") == {"control": True, "calibration": "car.yaml"}
