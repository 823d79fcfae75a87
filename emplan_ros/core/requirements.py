"""The libraries that we need, and what to tell a user who lacks one.

setup.py reads this before anything is installed: use only the standard library. Ubuntu 22.04 brings releases from 2021
that pip would keep, so each library has a lower bound, at which the tests have run.
"""

import shlex
import sys

BASE = [
    "av>=16",  # before it, H.265 that has lost a packet decodes to a smear without a word
    "huggingface_hub>=0.30",
    "filelock>=3.6",
    "jinja2>=3.1",
    "joblib>=1.4",
    "matplotlib>=3.8",
    "mcap>=1.2",
    "msgspec>=0.19",
    "numba>=0.57",  # the last release for Ubuntu 22.04's NumPy
    "numpy>=1.21.5",
    "onnx>=1.17",
    "onnxruntime>=1.12",  # the last release for Ubuntu 22.04's NumPy
    "onnxscript>=0.7",
    "opencv-python-headless>=4.9",
    "pyarrow>=17,<26",  # from 26 it refuses NumPy 1 on import, but does not tell pip
    "pyyaml>=6",
    "rich>=13.8",
    "rosbags>=0.11.9",
    "ruamel.yaml>=0.18",
    "safetensors>=0.8",
    "scipy>=1.10",
    "shapely>=2.1",
    "simplejpeg>=1.7",
    "torch>=2.5.0a0",  # NVIDIA numbers its builds as pre-releases
    "transforms3d>=0.4.2",
    "typer>=0.26",
    "zstandard>=0.23",
]
EXTRAS = {
    "train": ["lightning>=2.2", "tensorboard>=2.18", "scikit-learn>=1.5", "omegaconf>=2.4"],
    "navsim": ["pyproj>=3.6", "pyogrio>=0.10"],
    "sim": [f"{name}==1.28.0" for name in ("eclipse-sumo", "libsumo", "sumo-data", "sumolib", "traci")],
    # transformers does not declare the torch that it needs.
    "behavior": [
        "transformers>=5.20",
        "torch>=2.6",
        "peft>=0.21",
        "pillow>=10.1",
        "sacrebleu>=2.4",
        "pycocoevalcap",
        "scikit-learn>=1.5",
    ],
    "vision": ["torchvision", "timm"],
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
    """The cause and the cure, if an extra would have brought the module."""
    module = (error.name or "").partition(".")[0]
    if extra := _EXTRA_OF_MODULE.get(module):
        return f"This needs {module}, from the `{extra}` extra. Install it with:\n{install_command(extra)}"
    return None
