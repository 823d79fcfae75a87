"""Real frames from a bag, through prepare and train, and then over DDS into the node.

The policy has learnt these very bags by heart. This checks frames, stamps and pixels end to end, not driving skill.
"""

import csv
from types import SimpleNamespace

import numpy as np
import pytest
from emplan_ros.msg import Command, Plan
from lifecycle_msgs.srv import GetState
from nav_msgs.msg import Odometry, Path
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from tf2_msgs.msg import TFMessage

from emplan_ros.core.plan import PLAN_TIMES
from emplan_ros.core.stamps import stamp_ns
from emplan_ros.dataset import Dataset
from emplan_ros.logs.bags.reader import Bag
from emplan_ros.messages.basic import to_time
from emplan_ros.messages.factory import rclpy_message
from emplan_ros.messages.plans import from_plan
from emplan_ros.nodes.subscriptions import LATCHED
from test.nodes.graph import Graph

BAG = "nuplan_left_turn"
LEFT, FRONT, RIGHT = CAMERAS = [f"/camera/{name}/image_raw/compressed" for name in ("left", "front", "right")]
TYPES = {"/odom": Odometry, "/clock": Clock, "/planner/input/command": Command}
TYPES |= dict.fromkeys(CAMERAS, CompressedImage)
TYPES |= {camera.replace("image_raw/compressed", "camera_info"): CameraInfo for camera in CAMERAS}


class Player:
    """Plays a bag's bytes as they are, no faster than the node takes them."""

    def __init__(self, graph, bag):
        self.graph, self.bag = graph, bag
        self.publishers = {topic: graph.publisher(kind, topic) for topic, kind in TYPES.items()}
        self.publishers["/tf_static"] = graph.publisher(TFMessage, "/tf_static", LATCHED)
        outputs = {"output/path": Path, "output/plan": Plan, "debug/image": Image}
        self.heard = [graph.listen(kind, f"/planner/{name}") for name, kind in outputs.items()]
        self.state = graph.node.create_client(GetState, "/planner/get_state")
        graph.wait(lambda: all(each.get_subscription_count() for each in self.publishers.values()), "subscribers")
        graph.wait(self.state.service_is_ready)

    def send(self, topic, message):
        self.publishers[topic].publish(message)
        self.graph.wait(self.state.call_async(GetState.Request()).done)

    def play(self, commands, swap=None):
        """The path, plan and picture of a set for each command."""
        images, results = 0, []
        for topic, arrival_ns, data in self.bag.records(self.publishers):
            self.send("/clock", Clock(clock=to_time(rclpy_message, arrival_ns)))
            if topic in CAMERAS:
                self.send("/planner/input/command", Command(value=commands[len(results)]))
                images += 1
            self.send((swap or {}).get(topic, topic), bytes(data))
            if images == len(CAMERAS):
                self.graph.wait(lambda: all(self.heard), f"the outputs of set {len(results)}")
                images, results = 0, [*results, [each.pop() for each in self.heard]]
                if len(results) == len(commands):
                    break
        return results


@pytest.fixture(scope="module")
def run(shared, emplan, tmp_path_factory):
    bags, out = shared("data/bags"), tmp_path_factory.mktemp("end to end")
    weights = out / "run/weights.safetensors"
    assert emplan("prepare", "bag", bags, "-o", out / "dataset", "--workers", 1) == 0
    assert emplan("train", out / "dataset", "--recipe", "fit", "-o", out / "run") == 0
    assert (
        emplan("replay", bags / BAG, "--weights", weights, "-o", out / "replay", "--no-video", "--device", "cpu") == 0
    )

    # The bag has no route. Replay takes its commands from the driven path, and the node is told the same ones.
    replayed = Bag.open(out / "replay/plans.mcap")
    topics = [name for name, topic in replayed.topics.items() if topic.type == "emplan_ros/msg/Plan"]
    commands = [message.command.value for _, _, message in replayed.messages(topics)]
    with Graph(out) as graph:
        parameters = {"weights": weights, "cameras": CAMERAS, "device": "cpu", "use_sim_time": True}
        graph.start("planner", {"~/input/odometry": "/odom"}, **parameters)
        player = Player(graph, Bag.open(bags / BAG))
        paths, plans, pictures = zip(*player.play(commands), strict=True)
        swapped = [plan for _, plan, _ in player.play(commands[:6], swap={LEFT: RIGHT, RIGHT: LEFT})]
    return SimpleNamespace(out=out, bag=player.bag, paths=paths, plans=plans, pictures=pictures, swapped=swapped)


def positions(poses):
    return np.array([(each.pose.position.x, each.pose.position.y) for each in poses])


def test_paths_lie_within_half_a_metre_of_what_the_car_then_drove(run, record_property):
    odometry = [message for _, _, message in run.bag.messages(["/odom"])]
    stamps, driven = np.array([stamp_ns(each) for each in odometry]), positions(each.pose for each in odometry)
    assert [stamp_ns(path) for path in run.paths] == [stamp_ns(image) for _, _, image in run.bag.messages([FRONT])]
    assert {path.header.frame_id for path in run.paths} == {"odom"} and not any(plan.stop for plan in run.plans)
    errors = []
    for path in run.paths:
        known = [pose for pose in path.poses[1:] if stamp_ns(pose) <= stamps[-1]]
        at = [stamp_ns(pose) - stamps[0] for pose in known]
        truth = np.stack([np.interp(at, stamps - stamps[0], driven[:, axis]) for axis in range(2)], -1)
        errors += np.linalg.norm(positions(known).reshape(-1, 2) - truth, axis=-1).tolist()
    record_property("mean_error_m", float(np.mean(errors)))
    assert len(errors) > 80 and np.mean(errors) < 0.5


def test_the_node_plans_what_replay_plans(run):
    with (run.out / "replay/plans.csv").open() as file:
        rows = {(int(row["stamp_ns"]), float(row["t"])): row for row in csv.DictReader(file)}
    assert {stamp for stamp, _ in rows} == {stamp_ns(plan) for plan in run.plans}
    for plan in map(from_plan, run.plans):
        expected = [[float(rows[plan.stamp_ns, t][key]) for key in ("x", "y", "yaw", "speed")] for t in PLAN_TIMES[1:]]
        np.testing.assert_allclose(np.column_stack([plan.poses, plan.speeds])[1:], expected, rtol=0, atol=2e-3)


def test_the_node_sees_the_strips_that_were_trained_on(run):
    strips = [sample.strip for sample in Dataset(run.out / "dataset") if BAG in sample.log]
    assert len(strips) >= 8
    pictures = iter(run.pictures)
    for strip in strips:  # In order, but prepare leaves some sets out.
        comparisons = ((np.reshape(picture.data, strip.shape) == strip).all(-1) for picture in pictures)
        # The plan is drawn on the road.
        assert any(same[: len(strip) // 2].all() and same.mean() > 0.9 for same in comparisons)


def test_swapping_two_cameras_changes_the_plan(run):
    pairs = list(zip(run.swapped, run.plans, strict=False))
    assert all(stamp_ns(swapped) == stamp_ns(plan) for swapped, plan in pairs)
    assert max(np.abs(positions(swapped.waypoints) - positions(plan.waypoints)).max() for swapped, plan in pairs) > 0.1
