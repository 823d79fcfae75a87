"""Real frames from a bag, through prepare and train, and then over DDS into the node.

The policy has learnt these very bags by heart. This checks frames, stamps and pixels end to end, not driving skill.
"""

import csv
from types import SimpleNamespace

import numpy as np
import pytest
from emplan_ros.msg import Command, Plan
from lifecycle_msgs.srv import GetState
from nav_msgs.msg import Path
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Image

from emplan_ros.core.plan import PLAN_TIMES
from emplan_ros.core.stamps import stamp_ns
from emplan_ros.dataset import Dataset
from emplan_ros.logs.bags.inputs import Choices, find_inputs
from emplan_ros.logs.bags.reader import Bag
from emplan_ros.messages.basic import to_time
from emplan_ros.messages.factory import rclpy_message
from emplan_ros.messages.plans import from_plan
from emplan_ros.nodes.subscriptions import LATCHED
from test.nodes.graph import Graph
from test.sim.short_drive import write_map, write_weights

BAG = "nuplan_left_turn"
CAMERAS = [f"/camera/{name}/image_raw/compressed" for name in ("left", "front", "right")]
FRONT = CAMERAS[1]


class Player:
    """Plays a bag's bytes as they are, no faster than the node takes them."""

    def __init__(self, graph, bag, weights):
        self.graph, self.bag, self.inputs = graph, bag, find_inputs(bag, Choices())
        remap = {"~/input/odometry": self.inputs.odometry, "~/input/route": self.inputs.route or "/route"}
        graph.start("planner", remap, weights=weights, cameras=self.inputs.cameras, device="cpu", use_sim_time=True)
        kinds = {"/clock": Clock, "/planner/input/command": Command}
        for topic in filter(None, (*self.inputs.sensors, self.inputs.route)):
            kinds[topic] = type(rclpy_message(bag.topics[topic].type.replace("/msg/", "/")))
        self.publishers = {
            topic: graph.publisher(kind, topic, LATCHED if topic in ("/tf_static", self.inputs.route) else 10)
            for topic, kind in kinds.items()
        }
        outputs = {"output/path": Path, "output/plan": Plan, "debug/image": Image}
        self.heard = [graph.listen(kind, f"/planner/{name}") for name, kind in outputs.items()]
        self.state = graph.node.create_client(GetState, "/planner/get_state")
        graph.wait(lambda: all(each.get_subscription_count() for each in self.publishers.values()), "subscribers")
        graph.wait(lambda: all(graph.node.count_publishers(f"/planner/{name}") for name in outputs), "publishers")
        graph.wait(self.state.service_is_ready)

    def send(self, topic, message):
        self.publishers[topic].publish(message)
        self.graph.wait(self.state.call_async(GetState.Request()).done)

    def play(self, commands):
        """The path, plan and picture of a set for each command."""
        images, results = 0, []
        for topic, arrival_ns, data in self.bag.records(self.publishers):
            self.send("/clock", Clock(clock=to_time(rclpy_message, arrival_ns)))
            if topic in self.inputs.cameras:
                self.send("/planner/input/command", Command(value=commands[len(results)]))
                images += 1
            self.send(topic, bytes(data))
            if images == len(self.inputs.cameras):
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
        player = Player(graph, Bag.open(bags / BAG), weights)
        paths, plans, pictures = zip(*player.play(commands), strict=True)
    return SimpleNamespace(out=out, bag=player.bag, paths=paths, plans=plans, pictures=pictures)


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


def assert_replay_planned(folder, plans):
    with (folder / "plans.csv").open() as file:
        rows = {(int(row["stamp_ns"]), float(row["t"])): row for row in csv.DictReader(file)}
    assert {stamp for stamp, _ in rows} == {stamp_ns(plan) for plan in plans}
    for plan in map(from_plan, plans):
        expected = [[float(rows[plan.stamp_ns, t][key]) for key in ("x", "y", "yaw", "speed")] for t in PLAN_TIMES[1:]]
        np.testing.assert_allclose(np.column_stack([plan.poses, plan.speeds])[1:], expected, rtol=0, atol=2e-3)


def test_the_node_plans_what_replay_plans(run):
    assert_replay_planned(run.out / "replay", run.plans)


def test_the_node_plans_what_replay_plans_on_a_simulated_drive(graph, emplan, tmp_path):
    (town, routes), weights = write_map(tmp_path, [10]), write_weights(tmp_path / "w.safetensors", speed=5)
    world = "--map", town, "--route-file", routes, "--videos", 0, "--workers", 1
    assert emplan("drive", "--expert", *world, "--record", "-o", tmp_path / "drive") == 0
    bag = Bag.open(tmp_path / "drive/bags/route_01")
    options = "--no-video", "--device", "cpu", "--lidar", "none"
    assert emplan("replay", bag.path, "--weights", weights, *options, "-o", tmp_path / "replay") == 0
    sets = bag.topics["/sim/front/image"].count
    plans = [plan for _, plan, _ in Player(graph, bag, weights).play([Command.FOLLOW_ROUTE] * sets)]
    assert sets > 20 and not any(plan.stop for plan in plans)
    assert_replay_planned(tmp_path / "replay", plans)


def test_the_node_sees_the_strips_that_were_trained_on(run):
    strips = [sample.strip for sample in Dataset(run.out / "dataset") if BAG in sample.log]
    assert len(strips) >= 8
    pictures = iter(run.pictures)
    for strip in strips:  # In order, but prepare leaves some sets out.
        comparisons = ((np.reshape(picture.data, strip.shape) == strip).all(-1) for picture in pictures)
        # The plan is drawn on the road.
        assert any(same[: len(strip) // 2].all() and same.mean() > 0.9 for same in comparisons)
