import sys
from pathlib import Path

from setuptools import find_packages, setup

sys.path.insert(0, str(Path(__file__).parent))

from emplan_ros import __version__
from emplan_ros.core.requirements import BASE, EXTRAS

DEV = ["hypothesis>=6.100,<7", "pytest>=8,<10", "pytest-xdist>=3.7,<4", "selenium>=4.20,<5"]
DEV += ["import-linter>=2.5,<3", "mypy>=2,<3", "ruff<1", "types-PyYAML<7"]

setup(
    name="emplan_ros",
    version=__version__,
    description="EMPlan, a camera planner for ROS 2",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=["emplan_ros", "emplan_ros.*"]),
    package_data={"": ["py.typed", "*.html", "*.safetensors", "*.msg", "*/*.msg", "*.yaml", "*/*.yaml", "*/*.html"]},
    install_requires=BASE,
    extras_require={**EXTRAS, "dev": DEV},
    entry_points={"console_scripts": ["emplan = emplan_ros.cli:main"]},
)
