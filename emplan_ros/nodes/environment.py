"""The environment in which large images get through. Launch files import this: use only the standard library."""

import os
from collections.abc import Mapping
from pathlib import Path

DDS_SETTINGS = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE", "FASTDDS_BUILTIN_TRANSPORTS")
# Keeps glibc from mapping, faulting in and unmapping each image's memory.
MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(256 << 20)}


def large_message_environment(profile: Path, environment: Mapping[str, str] = os.environ) -> dict[str, str]:
    """What to add to a node's environment. `profile` is config/fastdds.xml. The user's own settings win."""
    added = {name: value for name, value in MALLOC.items() if name not in environment}
    own = any(name in environment for name in DDS_SETTINGS) or Path("DEFAULT_FASTRTPS_PROFILES.xml").exists()
    # ROS_LOCALHOST_ONLY confines only ROS's own transports, not those of a profile.
    if not own and environment.get("ROS_LOCALHOST_ONLY") != "1":
        added[DDS_SETTINGS[0]] = str(profile)
    return added
