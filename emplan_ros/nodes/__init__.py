"""The ROS nodes: the only code that imports rclpy. A node converts and wires; decisions live beneath it."""

import gc
import signal
import sys
from importlib.util import find_spec
from types import TracebackType

from emplan_ros.core.requirements import missing_extra


def _lack(error: ModuleNotFoundError) -> str:
    module = error.name or ""
    if not find_spec("rclpy"):
        return "The nodes need ROS 2, and none is sourced. Source it, or run `make setup` in a clone of emplan_ros."
    if module == "emplan_ros.msg":
        return "pip does not build the nodes' messages. Run `make setup` or `colcon build` on a clone of emplan_ros."
    if module.endswith("_msgs"):
        return f"This node needs ROS's {module}. Run: sudo apt install ros-$ROS_DISTRO-{module.replace('_', '-')}"
    return missing_extra(error) or (
        f"{sys.executable} has no {module}. Run `make setup` in the clone of emplan_ros, "
        "or set EMPLAN_PYTHON to a Python that has its libraries."
    )


def _explain(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    if isinstance(error, ModuleNotFoundError):
        print(f"emplan: {_lack(error)}", file=sys.stderr)
        sys.exit(2)
    sys.__excepthook__(kind, error, traceback)


# Under `python -m`, seconds of imports follow, in which Ctrl-C or a missing library would print a traceback. There is
# nothing to clean up until the program sets its own handler.
if sys.argv[:1] == ["-m"]:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.excepthook = _explain
    gc.set_threshold(2000, 10, 100)  # full collections would walk all that is imported so far, again and again
