"""The ROS nodes: the only code that imports rclpy. A node converts and wires; decisions live beneath it."""

import signal
import sys

# Under `python -m`, seconds of imports follow, in which Ctrl-C would print a traceback. There is nothing to clean up
# until the program sets its own handler.
if sys.argv[:1] == ["-m"]:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
