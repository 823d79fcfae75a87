"""Whether a dataset shows a behaviour model what it reads."""

from emplan_ros.behavior.config import BehaviorConfig
from emplan_ros.core.errors import InputError
from emplan_ros.core.rig import Rig
from emplan_ros.dataset import Dataset
from emplan_ros.training.batches import same_view


def require_fit(dataset: Dataset, config: BehaviorConfig, rig: Rig) -> None:
    dataset.require_strip_size(config.strip_size)
    if not same_view(dataset.manifest.rig, rig):
        raise InputError(f"{dataset.folder} has other views than the model. Prepare it again.")
    if config.lidar and not dataset.has("cloud").all():
        raise InputError(f"{dataset.folder} has no point clouds, and the model reads them. Prepare it again.")
    if config.lane_ranges and not dataset.has("earlier_cloud").all():
        raise InputError(
            f"{dataset.folder} lacks the two sweeps that the model reads. Prepare it again, or use --recipe siglip."
        )
