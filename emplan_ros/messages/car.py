"""What a simulated car publishes."""

from collections.abc import Sequence

import numpy as np
from transforms3d.quaternions import mat2quat

from emplan_ros.core.camera import Camera
from emplan_ros.core.geometry import Array
from emplan_ros.messages.basic import to_header, to_image, to_path, to_pose, to_tf, to_transform
from emplan_ros.messages.factory import Factory, Message
from emplan_ros.sensors.lens import camera_info_topic

MAP, BASE = "map", "base_link"
ODOMETRY, ROUTE, POINTS = "/sim/odometry", "/sim/route", "/sim/lidar/points"
_LIDAR, _FLOAT32 = "lidar", 7


class CarMessages:
    """Lists of (topic, message) in the order to send them. `base_link` lies on the road under the rear axle."""

    def __init__(self, new: Factory, cameras: Sequence[Camera], lidar: Sequence[float] | None = None) -> None:
        """`lidar` is where one is mounted, if any."""
        self._new, self._cameras, self.lidar = new, cameras, lidar
        self.image_topics = [f"/sim/{camera.name}/image" for camera in cameras]

    def constants(self, stamp_ns: int, route: Array) -> list[tuple[str, Message]]:
        """The calibration and an [N, 2] route, to be latched."""
        mounts = [
            to_transform(self._new, stamp_ns, BASE, _frame(camera), camera.position, mat2quat(camera.ego_from_optical))
            for camera in self._cameras
        ]
        mounts += [to_transform(self._new, stamp_ns, BASE, _LIDAR, self.lidar, (1, 0, 0, 0))] if self.lidar else []
        infos = [
            (camera_info_topic(topic), self._info(stamp_ns, camera))
            for topic, camera in zip(self.image_topics, self._cameras, strict=True)
        ]
        headings = np.arctan2(*np.gradient(route, axis=0).T[::-1])
        path = to_path(self._new, stamp_ns, MAP, np.column_stack([route, headings]))
        return [("/tf_static", self._new("tf2_msgs/TFMessage", transforms=mounts)), *infos, (ROUTE, path)]

    def readings(
        self, stamp_ns: int, pose: Array, speed: float, yaw_rate: float, images: Sequence[Array]
    ) -> list[tuple[str, Message]]:
        new = self._new
        linear, angular = new("geometry_msgs/Vector3", x=float(speed)), new("geometry_msgs/Vector3", z=float(yaw_rate))
        twist = new("geometry_msgs/Twist", linear=linear, angular=angular)
        odometry = new(
            "nav_msgs/Odometry",
            header=to_header(new, stamp_ns, MAP),
            child_frame_id=BASE,
            pose=new("geometry_msgs/PoseWithCovariance", pose=to_pose(new, pose)),
            twist=new("geometry_msgs/TwistWithCovariance", twist=twist),
        )
        frames = [
            (topic, to_image(new, stamp_ns, _frame(camera), image))
            for topic, camera, image in zip(self.image_topics, self._cameras, images, strict=True)
        ]
        return [(ODOMETRY, odometry), *frames]

    def cloud(self, stamp_ns: int, points: Array) -> Message:
        """Of [N, 3] points in the LiDAR's frame."""
        fields = [
            self._new("sensor_msgs/PointField", name=name, offset=4 * axis, datatype=_FLOAT32, count=1)
            for axis, name in enumerate("xyz")
        ]
        data = points.astype("<f4").ravel().view(np.uint8)
        layout = {"height": 1, "width": len(points), "point_step": 12, "row_step": len(data), "is_dense": True}
        header = to_header(self._new, stamp_ns, _LIDAR)
        return self._new("sensor_msgs/PointCloud2", header=header, fields=fields, data=data, **layout)

    def tf(self, stamp_ns: int, pose: Array) -> Message:
        return to_tf(self._new, stamp_ns, MAP, BASE, to_pose(self._new, pose))

    def _info(self, stamp_ns: int, camera: Camera) -> Message:
        count = 4 if camera.model == "fisheye" else 5 if len(camera.distortion) <= 5 else 8
        return self._new(
            "sensor_msgs/CameraInfo",
            header=to_header(self._new, stamp_ns, _frame(camera)),
            height=camera.height,
            width=camera.width,
            distortion_model={4: "equidistant", 5: "plumb_bob", 8: "rational_polynomial"}[count],
            d=np.pad(np.array(camera.distortion, float), (0, count - len(camera.distortion))),
            k=camera.matrix,
            r=np.eye(3),
            p=camera.matrix @ np.eye(3, 4),
        )


def _frame(camera: Camera) -> str:
    return f"{camera.name}_optical"
