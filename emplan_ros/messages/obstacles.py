"""What a LiDAR saw around a replayed plan, for RViz and Foxglove."""

from emplan_ros.core.geometry import Array, box_corners
from emplan_ros.core.plan import Plan
from emplan_ros.messages.basic import to_header, to_point, to_pose
from emplan_ros.messages.factory import Factory, Message

LINE_LIST, ADD, DELETE = 5, 0, 2
_KINDS = (("standing", (0.92, 0.82, 0.35)), ("moving", (0.75, 0.71, 0.92)))


def to_obstacle_markers(new: Factory, plan: Plan, boxes: Array) -> Message:
    """The outlines of [N, 6] boxes in the ego frame: x, y, heading, length, width, and 1 for one that moves."""
    boxes, markers = boxes.reshape(-1, 6), []
    for moves, (name, (red, green, blue)) in enumerate(_KINDS):
        some = boxes[boxes[:, 5] == moves]
        corners = box_corners(some[:, :3], some[:, 3:5])
        walls = some[:, 4] == 0
        ends = [corners[walls, :2], corners[~walls][:, [0, 1, 1, 2, 2, 3, 3, 0]]]
        markers.append(
            new(
                "visualization_msgs/Marker",
                header=to_header(new, plan.stamp_ns, plan.ego.frame_id),
                ns=name,
                type=LINE_LIST,
                action=ADD if len(some) else DELETE,
                pose=to_pose(new, plan.ego.pose, plan.ego.z + 0.2),
                scale=new("geometry_msgs/Vector3", x=0.15),
                color=new("std_msgs/ColorRGBA", r=red, g=green, b=blue, a=1.0),
                points=[to_point(new, x, y) for each in ends for x, y in each.reshape(-1, 2).tolist()],
            )
        )
    return new("visualization_msgs/MarkerArray", markers=markers)
