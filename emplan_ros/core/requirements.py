"""The libraries that we need, and what to tell a user who lacks one.

setup.py reads this before anything is installed: use only the standard library. Ubuntu 22.04 brings releases from 2021
that pip would keep, so each library has a lower bound, at which the tests have run. The upper bound is the next
major version after the one in .ci/lock.txt.
"""

import shlex
import sys

# For the planner, follower, player and Autoware nodes, and `emplan doctor`. `make nodes` installs only these.
NODES = [
    "av>=16,<20",  # before 16, H.265 that has lost a packet decodes to a smear without a word
    "huggingface_hub>=0.30,<3",
    "mcap>=1.2,<2",
    "msgspec>=0.19,<1",
    "numpy>=1.21.5,<3",
    "onnx>=1.17,<2",
    "onnxruntime>=1.12,<2",  # the last release for Ubuntu 22.04's NumPy
    "onnxscript>=0.7,<1",
    "opencv-python-headless>=4.9,<6",
    "pyyaml>=6,<7",
    "rich>=13.8,<16",
    "rosbags>=0.11.9,<1",
    "ruamel.yaml>=0.18,<1",
    "safetensors>=0.8,<1",
    "simplejpeg>=1.7,<2",
    "torch>=2.5.0a0,<3",  # NVIDIA numbers its builds as pre-releases
    "transforms3d>=0.4.2,<1",
    "typer>=0.26,<1",
    "zstandard>=0.23,<1",
]
# For replay, scoring and datasets.
OFFLINE = [
    "filelock>=3.6,<5",
    "jinja2>=3.1,<4",
    "joblib>=1.4,<2",
    "numba>=0.57,<1",  # the last release for Ubuntu 22.04's NumPy
    "pyarrow>=17,<26",  # from 26 it refuses NumPy 1 on import, but does not tell pip
    "scipy>=1.10,<2",
    "shapely>=2.1,<3",
]
BASE = NODES + OFFLINE
EXTRAS = {
    "train": [
        "lightning>=2.2,<3",
        "omegaconf>=2.4,<3",
        "pillow>=10.1,<14",
        "scikit-learn>=1.5,<2",
        "tensorboard>=2.18,<3",
    ],
    "navsim": ["pyproj>=3.6,<4", "pyogrio>=0.10,<1"],
    "sim": [f"{name}==1.28.0" for name in ("eclipse-sumo", "libsumo", "sumo-data", "sumolib", "traci")],
    "behavior": [
        "peft>=0.21,<1",
        "pillow>=10.1,<14",
        "pycocoevalcap>=1.2,<2",
        "sacrebleu>=2.4,<3",
        "scikit-learn>=1.5,<2",
        "torch>=2.6,<3",  # transformers does not declare the torch that it needs
        "transformers>=5.20,<6",
    ],
    "vision": ["timm<2", "torchvision<1"],
}
_EXTRA_OF_MODULE = {
    **dict.fromkeys(["lightning", "omegaconf", "sklearn", "tensorboard"], "train"),
    **dict.fromkeys(["pyogrio", "pyproj"], "navsim"),
    **dict.fromkeys(["libsumo", "sumo", "sumolib", "traci"], "sim"),
    **dict.fromkeys(["peft", "pycocoevalcap", "sacrebleu", "transformers"], "behavior"),
    **dict.fromkeys(["timm", "torchvision"], "vision"),
}


def _installed(name: str) -> str | None:
    from importlib.metadata import distributions  # too slow for `emplan --help`

    return next((found.version for found in distributions(name=name)), None)


def kept() -> list[str]:
    """Pins of the installed NumPy and torch, which pip must not replace: ROS needs the one, and a Jetson the other."""
    return [f"{name}=={version}" for name in ("numpy", "torch") if (version := _installed(name))]


def install_command(extra: str) -> str:
    """Installs an extra for this Python, from any folder.

    It names the libraries, since the user may have no checkout and emplan_ros is in no index.
    """
    pip, uv = [sys.executable, "-m", "pip", "install"], ["uv", "pip", "install", "--python", sys.executable]
    return shlex.join([*(pip if _installed("pip") else uv), *EXTRAS[extra], *kept()])


def missing_extra(error: ModuleNotFoundError) -> str | None:
    """The cause and the cure, if a fuller install would have brought the module."""
    module = (error.name or "").partition(".")[0]
    if extra := _EXTRA_OF_MODULE.get(module):
        return f"This needs {module}, from the `{extra}` extra. Install it with:\n{install_command(extra)}"
    if any(each.startswith(f"{module}>") for each in OFFLINE):
        return f"This needs {module}, which `make nodes` leaves out. Run `make setup` in the clone of emplan_ros."
    return None
