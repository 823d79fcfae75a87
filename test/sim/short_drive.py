"""Small inputs for closed-loop tests."""

from dataclasses import replace

import numpy as np
import torch

from emplan_ros.core.plan import HEADS, WAYPOINT_TIMES
from emplan_ros.policy.checkpoint import Checkpoint
from emplan_ros.policy.config import PRESETS
from emplan_ros.policy.model import Policy
from emplan_ros.sim.maps import generate_town
from emplan_ros.sim.rig import sim_rig


def write_map(folder, lengths_m):
    """A SUMO map, and a file with a straight route of each length."""
    town = generate_town(0)
    lane = next(lanes[0] for lanes in town.edges.values() if len(lanes[0].centre) == 2 and lanes[0].length > 80)
    poses = [[lane.pose(along) for along in (20, 20 + length)] for length in lengths_m]
    routes = ["".join(f'<waypoint x="{x}" y="{-y}" yaw="{-np.degrees(yaw)}"/>' for x, y, yaw in each) for each in poses]
    (folder / "town.net.xml").write_bytes(town.network)
    (folder / "routes.xml").write_text(f"<routes>{''.join(f'<route>{route}</route>' for route in routes)}</routes>")
    return folder / "town.net.xml", folder / "routes.xml"


def write_weights(path, speed):
    """A random policy whose anchors all go straight on at one speed. What it sees moves them by centimetres."""
    torch.manual_seed(0)
    anchors = torch.tensor(np.outer(speed * WAYPOINT_TIMES, [1, 0, 0])).expand(4, -1, -1)
    policy = Policy(replace(PRESETS["small"], anchors=4, decoder_layers=1), anchors)
    with torch.no_grad():
        for parameter in policy.offset_head.parameters():
            parameter.normal_(std=0.03)
        for _ in range(10):  # batch norm gets statistics
            policy.backbone(torch.randint(0, 256, (1, 96, 384, 3), dtype=torch.uint8))
    Checkpoint(policy, sim_rig(), HEADS).save(path)
    return path
