"""A private ROS graph for one test: real DDS on this machine, in a domain that nobody else is using."""

import fcntl
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import rclpy
from rclpy.executors import SingleThreadedExecutor

PATIENCE_S = 300  # Only a failing test waits this long.


class Graph(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.processes = folder, []
        self.domain = self._claim_domain()
        self.environment = os.environ | {"ROS_DOMAIN_ID": str(self.domain), "ROS_LOG_DIR": str(folder)}
        self.node = rclpy.create_node("test", context=self.new_context(), start_parameter_services=False)
        self.callback(self.node.destroy_node)
        self.executor = SingleThreadedExecutor(context=self.node.context)
        self.executor.add_node(self.node)

    def new_context(self):
        """Another participant in this graph."""
        context = rclpy.Context()
        context.init(args=[], domain_id=self.domain)
        self.callback(context.try_shutdown)
        return context

    def start(self, node, remap=(), **parameters):
        """Run one of our nodes, or a module with a dotted name, as a process."""
        arguments = [word for name, value in parameters.items() for word in ("-p", f"{name}:={_yaml(value)}")]
        arguments += [word for source, target in dict(remap).items() for word in ("-r", f"{source}:={target}")]
        module = node if "." in node else f"emplan_ros.nodes.{node}"
        path = os.pathsep.join(filter(None, [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")]))
        return self.run(sys.executable, "-m", module, "--ros-args", *arguments, PYTHONPATH=path)

    def run(self, *command, **environment):
        """Start a process in this graph. Its `log` is a file with all that it prints."""
        log = self.folder / f"process-{len(self.processes)}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                [str(word) for word in command],
                env=self.environment | environment,
                stdout=file,
                stderr=subprocess.STDOUT,
                cwd=self.folder,
                start_new_session=True,
            )
        process.log = log
        self.processes.append(process)
        self.callback(self.interrupt, process)
        return process

    def interrupt(self, process):
        """Ctrl-C, as a terminal sends it. Returns the exit status."""
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGINT)
            try:
                process.wait(PATIENCE_S)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
        return process.wait()

    def listen(self, kind, topic, qos=100):
        """A list that fills with a topic's messages during `wait`."""
        messages = []
        self.node.create_subscription(kind, topic, messages.append, qos)
        return messages

    def publisher(self, kind, topic, qos=100):
        return self.node.create_publisher(kind, topic, qos)

    def call(self, kind, service, **fields):
        client = self.node.create_client(kind, service)
        self.wait(client.service_is_ready, service)
        future = client.call_async(kind.Request(**fields))
        self.wait(future.done, f"an answer from {service}")
        self.node.destroy_client(client)
        return future.result()

    def wait(self, condition, what="the condition", meanwhile=None):
        """Spin until `condition()` is true, and return it. `meanwhile()` is called about every 50 ms."""
        deadline, due = time.monotonic() + PATIENCE_S, 0
        while not (result := condition()):
            if time.monotonic() > deadline or any(process.poll() for process in self.processes):
                if result := condition():
                    break
                logs = "\n".join(process.log.read_text() for process in self.processes)
                raise AssertionError(f"Gave up waiting for {what}.\n{logs}")
            if meanwhile and time.monotonic() > due:
                meanwhile()
                due = time.monotonic() + 0.05
            self.executor.spin_once(timeout_sec=0.02)
        return result

    def _claim_domain(self):
        for domain in range(60, 100):
            lock = (Path(tempfile.gettempdir()) / f"emplan-domain-{os.getuid()}-{domain}.lock").open("w")
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                lock.close()
            else:
                self.enter_context(lock)
                return domain
        raise RuntimeError("Every test domain is in use.")


def _yaml(value):
    return json.dumps(value, default=str, ensure_ascii=False)
