from setuptools import find_packages, setup

TRAIN = ["lightning>=2.2", "tensorboard", "scikit-learn", "omegaconf>=2.3"]
NAVSIM = ["pyproj", "pyogrio"]
SUMO = [f"{name}==1.28.0" for name in ("eclipse-sumo", "libsumo", "sumo-data", "sumolib", "traci")]

setup(
    name="emplan_ros",
    version="0.1.0.dev0",
    description="EMPlan, a camera planner for ROS 2",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=["emplan_ros", "emplan_ros.*"]),
    package_data={"": ["py.typed", "*.html", "*.safetensors", "*.msg", "*/*.msg", "*.yaml", "*/*.yaml", "*/*.html"]},
    install_requires=[
        "av",
        "jinja2",
        "joblib>=1.4",
        "matplotlib",
        "mcap",
        "msgspec",
        "numpy",
        "onnx",
        "onnxruntime",
        "opencv-python-headless",
        "pointcloud2>=0.6",
        "pyarrow",
        "pyyaml",
        "rich",
        "rosbags>=0.11",
        "ruamel.yaml",
        "safetensors",
        "scipy",
        "shapely>=2",
        "simplejpeg>=1.7",
        "torch>=2.5",
        "transforms3d",
        "typer",
        "zstandard",
    ],
    extras_require={
        "train": TRAIN,
        "navsim": NAVSIM,
        "sim": SUMO,
        "vision": ["torchvision", "timm"],
        "dev": ["hypothesis", "import-linter", "mypy", "pytest", "pytest-xdist", "ruff", "types-PyYAML"],
    },
    entry_points={"console_scripts": ["emplan = emplan_ros.cli:main"]},
)
