"""What `prepare bag` must not learn from."""

import json

import pytest

from emplan_ros.core.errors import InputError
from emplan_ros.dataset import Dataset
from emplan_ros.logs.bags.left_out import load_stretches
from emplan_ros.messages.basic import to_header
from test.logs.bags.drives import START_NS, drive, new, straight, write_bag


def at(second):
    return START_NS + round(second * 1e9)


def flag(topic, *changes):
    return [(topic, at(second), new("std_msgs/Bool", data=value)) for second, value in changes]


def diagnostics(seconds, control):
    values = [new("diagnostic_msgs/KeyValue", key="control", value=str(control))]
    status = [new("diagnostic_msgs/DiagnosticStatus", name="/planner", values=values)]
    message = new("diagnostic_msgs/DiagnosticArray", header=to_header(new, 0, ""), status=status)
    return [("/diagnostics", at(second), message) for second in seconds]


def modes(*changes):
    return [
        ("/mode", at(second), new("autoware_vehicle_msgs/ControlModeReport", mode=mode)) for second, mode in changes
    ]


@pytest.fixture
def kept(emplan, tmp_path):
    def run(extra, *options):
        """The seconds that were kept, known by the speed then."""
        messages = sorted([*drive(16, straight(1, 0.5)), *extra], key=lambda each: each[1])
        bag = write_bag(tmp_path / "week" / "007", messages)
        assert emplan("prepare", "bag", bag, "--rate", 1, "--workers", 1, "-o", tmp_path / "set", *options) == 0
        dataset = Dataset(tmp_path / "set")
        return [round(2 * (dataset[index].status[4] - 1)) for index in range(len(dataset))]

    (tmp_path / "week").mkdir()
    return run


ENGAGED = flag("/follower/output/engaged", (0.2, False), (7.5, True), (9.5, False))
AROUND = [0, 1, 2, 3, *range(10, 16)]  # a label runs four seconds ahead


@pytest.mark.parametrize(
    ("extra", "options", "expected"),
    [
        (ENGAGED, (), AROUND),
        (ENGAGED + diagnostics(range(16), True), (), AROUND),
        (ENGAGED, ("--engaged", "none"), list(range(16))),
        (flag("/follower/output/engaged", (0.4, True), (2.5, False), (14.5, True)), (), list(range(3, 11))),
        (flag("/dbw_enabled", (0, False), (7.5, True), (9.5, False)), ("--engaged", "/dbw_enabled"), AROUND),
        (modes((0, 4), (7.5, 1), (8, 2), (9.5, 4)), ("--engaged", "/mode"), AROUND),
        (diagnostics(range(9), False) + diagnostics([9.5], True), (), [0, 1, 2, 3, *range(12, 16)]),
        ([("/follower/output/cmd_vel", at(9.5), new("geometry_msgs/Twist"))], (), [0, 1, 2, 3, *range(12, 16)]),
    ],
)
def test_what_the_planner_drove_is_left_out(kept, tmp_path, extra, options, expected):
    assert kept(extra, *options) == expected
    problems = json.loads((tmp_path / "set" / "summary.json").read_text())["problems"]
    assert any("planner itself" in each["cause"] for each in problems) == (len(expected) < 16)


def test_listed_stretches_are_left_out_and_a_wrong_name_or_topic_is_refused(kept, emplan, tmp_path, capsys):
    (listed := tmp_path / "list.yaml").write_text("007: [7.5-9.5]  # ran a red light\nweek/007: 15 - end\n")
    assert kept([], "--leave-out", listed) == [0, 1, 2, 3, 10]
    listed.write_text("07: all")
    for options, words in [(("--leave-out", listed), "names 07"), (("--engaged", "/dbw"), "on /dbw")]:
        assert emplan("prepare", "bag", tmp_path / "week", "-o", tmp_path / "other", *options) == 2
        assert words in capsys.readouterr().err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_list_reads_the_same_however_it_was_saved(tmp_path, encoding):
    text = "2027-01-04:\r\n  - 1-2.5\r\n  - 30 s \u2013 40 s\r\nmardi é: ALL\r\n"
    (tmp_path / "list").write_bytes(text.encode(encoding))
    assert load_stretches(tmp_path / "list") == {"2027-01-04": [(1, 2.5), (30, 40)], "mardi é": [(0, float("inf"))]}


@pytest.mark.parametrize("text", ["", "a,1,2", "a:", "a: []", "a: 9-3", "a: [1,5-3]", "a: 1:20-1:40", "a: 1-2\na: 3-4"])
def test_a_list_that_could_be_misread_is_refused(tmp_path, text):
    (tmp_path / "list").write_text(text)
    with pytest.raises(InputError, match="list"):
        load_stretches(tmp_path / "list")
