"""Feed the planner node three raw 1080p cameras at 10 Hz: the share of sets planned, the latency, and the memory.

python scripts/soak.py WEIGHTS --seconds 600
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from emplan_ros.msg import Plan
from rclpy.qos import QoSProfile, ReliabilityPolicy

from emplan_ros.core.rig import standard_rig
from emplan_ros.core.stamps import stamp_ns
from emplan_ros.messages.basic import to_time
from emplan_ros.messages.car import ODOMETRY, CarMessages
from emplan_ros.messages.factory import rclpy_message
from emplan_ros.nodes.environment import large_message_environment
from emplan_ros.nodes.subscriptions import LATCHED

SPEED, WARM_UP_SETS = 5.0, 30


def resident_mb(process):
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20


def soak(weights, device, seconds, best_effort):
    node, car = rclpy.create_node("cameras"), CarMessages(rclpy_message, standard_rig().cameras)
    for topic, message in car.constants(0, np.eye(2))[:-1]:  # all but the route
        node.create_publisher(type(message), topic, LATCHED).publish(message)
    # Two sets of coloured tiles, in turn: noise would count as blank, and one picture as frozen.
    tiles = np.random.default_rng(0).integers(0, 256, (2, 3, 9, 16, 3), np.uint8)
    turns = [car.readings(0, np.zeros(3), SPEED, 0, each.repeat(120, 1).repeat(120, 2)) for each in tiles]
    readings = turns[0]
    qos = QoSProfile(depth=2, reliability=ReliabilityPolicy.BEST_EFFORT if best_effort else ReliabilityPolicy.RELIABLE)
    publishers = [node.create_publisher(type(message), topic, qos) for topic, message in readings]
    sent, planned, stops, values, memory = {}, {}, {}, {}, []

    def on_plan(plan):
        if plan.stop:
            stops[stamp_ns(plan)] = plan.stop
        planned[stamp_ns(plan)] = time.perf_counter()

    def on_diagnostics(message):
        values.update({pair.key: pair.value for pair in message.status[0].values})

    node.create_subscription(Plan, "/planner/output/plan", on_plan, 10)
    node.create_subscription(DiagnosticArray, "/diagnostics", on_diagnostics, 10)
    settings = {"weights": weights, "device": device, "cameras": car.image_topics}
    arguments = [word for name, value in settings.items() for word in ("-p", f"{name}:={json.dumps(value)}")]
    command = [sys.executable, "-m", "emplan_ros.nodes.planner", "--ros-args", "-r", f"~/input/odometry:={ODOMETRY}"]
    planner = subprocess.Popen([*command, *arguments])
    try:
        while not all(each.get_subscription_count() for each in publishers):
            if planner.poll() is not None:
                sys.exit(planner.returncode)
            rclpy.spin_once(node, timeout_sec=0.1)
        start, start_ns = time.perf_counter(), time.time_ns()
        for tick in range(5 * (10 * seconds + WARM_UP_SETS)):  # odometry at 50 Hz
            stamp = start_ns + tick * 20_000_000
            readings = turns[tick % 2]
            readings[0][1].pose.pose.position.x = SPEED * tick / 50
            for publisher, (_, message) in list(zip(publishers, readings, strict=True))[: 1 if tick % 5 else None]:
                message.header.stamp = to_time(rclpy_message, stamp)
                before = time.perf_counter()
                publisher.publish(message)
            if tick % 5 == 0 and tick >= 5 * WARM_UP_SETS:
                sent[stamp] = before
                memory.append(resident_mb(planner))
            rclpy.spin_once(node, timeout_sec=0)
            while (left := start + (tick + 1) / 50 - time.perf_counter()) > 0:
                rclpy.spin_once(node, timeout_sec=left)
    finally:
        planner.terminate()
        planner.wait()
    latencies = [1e3 * (planned[stamp] - at) for stamp, at in sent.items() if stamp in planned]
    return {
        "sets": len(sent),
        "share_planned": round(len(latencies) / len(sent), 4),
        "stops": sum(stamp >= min(sent) for stamp in stops),
        "last_frame_sent_to_plan_received_median_ms": round(float(np.median(latencies)), 1) if latencies else None,
        **{name: float(value) for name, value in values.items() if name.endswith("_ms")},
        "resident_mb_at_each_quarter": [memory[index] for index in np.linspace(0, len(memory) - 1, 5, dtype=int)],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--best-effort", action="store_true", help="publish as camera drivers usually do")
    options = parser.parse_args()
    wanted = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_DOMAIN_ID": "58"}
    if os.environ.get("ROS_DISTRO") == "humble":  # which knows no discovery range
        wanted["ROS_LOCALHOST_ONLY"] = "1"
    profile = Path(__file__).resolve().parents[1] / "config/fastdds.xml"
    wanted |= large_message_environment(profile, os.environ | wanted)
    if wanted.items() - os.environ.items():  # malloc reads its settings only when a process starts
        os.execve(sys.executable, sys.orig_argv, os.environ | wanted)
    rclpy.init()
    print(json.dumps(soak(**vars(options)), indent=2))
