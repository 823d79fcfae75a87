"""What an installation depends on: the libraries' bounds, package.xml, and the messages for what is missing."""

import ast
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import emplan_ros
from emplan_ros.core.requirements import BASE, EXTRAS

ROOT = Path(__file__).parents[1]
MANIFEST = ElementTree.parse(ROOT / "package.xml").getroot()


def test_ros_and_python_see_one_version():
    assert MANIFEST.findtext("version") == emplan_ros.__version__


def test_every_library_is_capped_and_locked_within_its_bounds():
    pins = (line.split("==") for line in (ROOT / ".ci/lock.txt").read_text().splitlines() if line[0] != "#")
    locked = {canonicalize_name(name): version for name, version in pins}
    for extra, libraries in {"base": BASE, **EXTRAS}.items():
        for library in map(Requirement, libraries):
            assert {"<", "=="} & {bound.operator for bound in library.specifier}, library
            assert extra == "vision" or locked[canonicalize_name(library.name)] in library.specifier, library


def test_package_xml_names_every_ros_package_that_nodes_and_launch_files_import():
    files = [*(ROOT / "emplan_ros/nodes").glob("*.py"), *(ROOT / "launch").glob("*.py")]
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_bytes()))]
    imported = {node.module.partition(".")[0] for node in nodes if isinstance(node, ast.ImportFrom)}
    of_ros = {name for name in imported if re.search("_(msgs|srvs|interfaces)$|^(rcl|launch|ament|rosidl|tf2)", name)}
    declared = {each.text for each in MANIFEST if each.tag in ("depend", "exec_depend")}
    assert of_ros - declared == {"autoware_planning_msgs", "autoware_internal_planning_msgs", "tier4_planning_msgs"}


@pytest.mark.parametrize(
    ("sourced", "module", "cure"),
    [
        (False, "diagnostic_msgs", "none is sourced"),
        (True, "emplan_ros.msg", "colcon build"),
        (True, "ackermann_msgs", "apt install ros-$ROS_DISTRO-ackermann-msgs"),
        (True, "libsumo", "libsumo=="),
        (True, "numba", "`make nodes` leaves out"),
        (True, "torch", "EMPLAN_PYTHON"),
    ],
)
def test_a_node_that_lacks_a_module_names_the_cure(sourced, module, cure):
    modules = f"sys.modules.update({{'rclpy': {'sys' if sourced else None}, {module!r}: None}})"
    program = f"import sys; sys.argv = ['-m']; import emplan_ros.nodes; {modules}; import {module}"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=ROOT)
    assert result.returncode == 2 and cure in result.stderr and "Traceback" not in result.stderr
