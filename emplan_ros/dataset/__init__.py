"""The one prepared format: a folder of Arrow shards, and a manifest that says how they were made."""

from emplan_ros.dataset.manifest import Manifest
from emplan_ros.dataset.reader import Dataset
from emplan_ros.dataset.sample import Sample, Split, split_of
from emplan_ros.dataset.writer import Job, Problem, Report, write_dataset

__all__ = ["Dataset", "Job", "Manifest", "Problem", "Report", "Sample", "Split", "split_of", "write_dataset"]
