"""The options of the verbs that read bags."""

from pathlib import Path
from typing import Annotated

from typer import Option

Cameras = Annotated[
    list[str] | None, Option("--camera", help="An image topic; repeat it for each camera. By default, all of them.")
]
Odometry = Annotated[str | None, Option("--odometry", help="An Odometry or PoseStamped topic, or /tf.")]
Lidar = Annotated[str | None, Option("--lidar", help="The LiDAR topic, where there are several; or `none`.")]
CalibrationFile = Annotated[
    Path | None, Option("--calibration", help="A YAML file that overrides or replaces CameraInfo and TF.")
]
