import importlib.util
import os

import pytest

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"
os.environ.pop("ROS_STATIC_PEERS", None)
if os.environ.get("ROS_DISTRO") == "humble":
    os.environ["ROS_LOCALHOST_ONLY"] = "1"

if not (importlib.util.find_spec("rclpy") and importlib.util.find_spec("emplan_ros.msg")):
    pytest.skip("needs ROS 2 and the built messages: run `make setup`", allow_module_level=True)


@pytest.fixture
def graph(tmp_path):
    from test.nodes.graph import Graph

    with Graph(tmp_path) as graph:
        yield graph


@pytest.fixture
def car_file(tmp_path):
    from test.planning.scripted import CAR

    (tmp_path / "sized.yaml").write_text(CAR)
    return tmp_path / "sized.yaml"


@pytest.fixture(scope="session")
def scripted_weights(tmp_path_factory):
    from test.planning.scripted import checkpoint

    path = tmp_path_factory.mktemp("weights") / "scripted.safetensors"
    checkpoint().save(path)
    return path
