"""The training loop, for the policy and the behaviour model, on any number of processes."""

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice

import torch
from torch.utils.data import DataLoader

from emplan_ros.core.errors import InputError
from emplan_ros.training.learner import rate_factor
from emplan_ros.training.machine import Hardware
from emplan_ros.training.monitor import Monitor
from emplan_ros.training.task import Task

_log = logging.getLogger(__name__)


def fit(task: Task, hardware: Hardware) -> Monitor:
    """Take the steps that the task's folder does not hold yet. Its objective then has the weights after the last."""
    fabric, passes, first = hardware.fabric, task.passes, task.folder.saved_step()
    objective, optimizer = fabric.setup_module(task.objective), task.optimizer()
    if first:
        task.folder.restore(task.saved, optimizer)
    passes.rank, remaining = fabric.global_rank, range(first * passes.per_step, task.steps * passes.per_step)
    pin = fabric.device.type == "cuda"
    loader = DataLoader(passes, None, sampler=remaining, num_workers=hardware.workers, collate_fn=tuple, pin_memory=pin)
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    with _explained(hardware), hardware.tuned(), closing(Monitor(task, fabric, optimizer, first)) as monitor:
        batches = iter(loader)
        for step in range(first, task.steps):
            for part, batch in enumerate(islice(batches, passes.per_step), 1):
                with fabric.no_backward_sync(objective, enabled=part < passes.per_step):
                    sums = objective(*task.to_device(batch, fabric.device))
                    # Gradients are averaged over the processes, whose shares of the batch need not be equal.
                    fabric.backward(sums["loss"] * (passes.processes / passes.batch_size))
                monitor.add(sums)
            for group in optimizer.param_groups:
                group["lr"] = task.learning_rate * rate_factor(step, task.steps, task.warmup) * group["multiple"]
            norm = torch.nn.utils.clip_grad_norm_(weights, task.gradient_clip, foreach=True)
            optimizer.step()
            optimizer.zero_grad()
            monitor.end_step(norm)  # which logs, checks for divergence, saves and validates
    return monitor


@contextmanager
def _explained(hardware: Hardware) -> Iterator[None]:
    """The ways in which a run ends early, each with what to do next."""
    handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise InputError("The GPU's memory is too small for machine.micro_batch. Halve it; the batch stays.") from error
    except RuntimeError as error:
        if not hasattr(error, "inner_exception"):  # as the compiler's errors have, whose classes are private
            raise
        cause = str(error.inner_exception).strip().partition("\n")[0]
        raise InputError(
            f"torch.compile failed ({cause}).\nInstall gcc, g++ and python3-dev, or add machine.compile=false."
        ) from error
    except (KeyboardInterrupt, SystemExit):
        for process in getattr(hardware.fabric.strategy.launcher, "procs", ()):  # or they wait for this one
            process.terminate()
        _log.info("Stopped. The same command resumes from the last save.")
        raise
    finally:
        signal.signal(signal.SIGTERM, handler)
