"""One drive's messages in the other forms that vehicles record."""

from dataclasses import replace

import numpy as np

from emplan_ros.core.stamps import stamp_ns
from emplan_ros.messages.basic import to_tf
from emplan_ros.sensors.lens import base_topic
from emplan_ros.sensors.message_type import message_type
from emplan_ros.sensors.picture import Picture
from test.logs.bags.drives import new
from test.sensors.encoding import X264, encode


def as_video(messages, form, encoder=X264, **options):
    """`form` is compressed (as Isaac ROS writes it), ffmpeg or foxglove."""
    messages, codec = list(messages), encoder[0].replace("libx", "h")
    for topic in {topic for topic, _, message in messages if message_type(message).endswith("Image")}:
        places = [index for index, each in enumerate(messages) if each[0] == topic]
        images = [messages[index][2] for index in places]
        pictures = [Picture.from_message(each).rgb() for each in images]
        height, width = pictures[0].shape[:2]
        packets = encode(pictures, encoder, "yuv444p" if height % 2 or width % 2 else "yuv420p", **options)
        for index, (number, packet) in zip(places, packets, strict=True):
            header, data = images[number].header, np.frombuffer(packet, np.uint8)
            message = {
                "compressed": new("sensor_msgs/CompressedImage", header=header, format=codec, data=data),
                "ffmpeg": new(
                    "ffmpeg_image_transport_msgs/FFMPEGPacket",
                    header=header,
                    encoding=encoder[0],
                    pts=number,
                    data=data,
                ),
                "foxglove": new(
                    "foxglove_msgs/CompressedVideo",
                    timestamp=header.stamp,
                    frame_id=header.frame_id,
                    format=codec,
                    data=data,
                ),
            }[form]
            messages[index] = f"{base_topic(topic)}/{form}", messages[index][1], message
    return messages


def without_odometry(messages, form):
    """`form` is tf, PoseStamped or PoseWithCovarianceStamped."""
    for topic, arrival_ns, message in messages:
        if message_type(message) != "Odometry":
            yield from [(topic, arrival_ns, message)] * (topic != "/tf")
        elif form == "tf":
            frames = message.header.frame_id, message.child_frame_id
            yield "/tf", arrival_ns, to_tf(new, stamp_ns(message), *frames, message.pose.pose)
        else:
            pose = message.pose.pose if form == "PoseStamped" else replace(message.pose)
            yield "/current_pose", arrival_ns, new(f"geometry_msgs/{form}", header=message.header, pose=pose)
