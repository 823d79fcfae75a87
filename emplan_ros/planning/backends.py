"""What a pilot runs on, and why not on something faster: for diagnostics and summaries."""

from emplan_ros.core.device import describe_device
from emplan_ros.planning.pilot import Pilot
from emplan_ros.sensors.picture import Picture
from emplan_ros.sensors.video import VideoPicture


def backends(pilot: Pilot) -> dict[str, str]:
    planner, pictures = pilot.planner, (feed.picture for feed in pilot.observer.feeds.values())
    decoders = dict.fromkeys(_decoder(picture, str(planner.device)) for picture in pictures if picture)
    return {
        "device": describe_device(planner.device),
        "decoder": "; ".join(decoders) or "unknown",
        "compiler": str(planner.inference),
    }


def _decoder(picture: Picture, device: str) -> str:
    if isinstance(picture, VideoPicture):
        return "FFmpeg on the CPU"
    if picture.codec != "jpeg":
        return "OpenCV on the CPU" if picture.codec else "none, for raw images"
    if not device.startswith("cuda"):
        return "libjpeg-turbo"
    if picture.layout != "rgb":
        return "libjpeg-turbo on the CPU, as only colour JPEGs go to nvJPEG"
    from emplan_ros.sensors import nvjpeg

    return nvjpeg.describe(device)
