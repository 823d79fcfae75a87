from sensor_msgs.msg import CompressedImage
from tf2_msgs.msg import TFMessage

from emplan_ros.core.stamps import stamp_ns
from test.logs.bags.drives import ORIGIN, START_NS, drive, write_bag
from test.logs.bags.forms import as_video, without_odometry


def test_video_is_played_with_no_package_for_its_type_and_a_bare_pose_reaches_tf(graph, tmp_path):
    messages = as_video(without_odometry(drive(2, yaws={"front": 0}), "PoseStamped"), "foxglove")
    packets, moves = graph.listen(CompressedImage, "/front/image/foxglove"), graph.listen(TFMessage, "/tf")
    graph.start("player", bag=write_bag(tmp_path / "bag", messages), rate=4.0)
    graph.wait(lambda: len(packets) == 5 and moves, "the bag")
    recorded = [message.data.tobytes() for topic, _, message in messages if topic.endswith("foxglove")]
    assert [bytes(each.data) for each in packets] == recorded
    assert (packets[0].format, packets[0].header.frame_id, stamp_ns(packets[0])) == ("h264", "front", START_NS)
    [moved] = moves[0].transforms
    assert (moved.child_frame_id, moved.transform.translation.y) == ("base_link", ORIGIN[1])
