"""What happens between steps: checking for divergence, logging, saving and validating."""

import logging
import statistics
import time
from datetime import timedelta

import numpy as np
import torch
from lightning.fabric import Fabric
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from emplan_ros.core.errors import InputError
from emplan_ros.core.files import write_json
from emplan_ros.training.task import Task

_log = logging.getLogger(__name__)
LOOK_EVERY = 20  # steps; only then does the host wait for the losses
LOG_EVERY_S = 15.0
SAVE_EVERY_S = 30.0
SAVE_SPACING = 100  # or this many times as long as a save takes, if that is more


class Monitor:
    def __init__(self, task: Task, fabric: Fabric, optimizer: torch.optim.Optimizer, step: int) -> None:
        self.step = step  # how many have been taken
        self.losses: dict[str, float] = {}  # means over the last steps
        self._task, self._fabric, self._optimizer = task, fabric, optimizer
        self._sums: list[dict[str, Tensor]] = []  # of each pass of this step
        # For each step since the last look, this process's share of the batch's means. They stay on the device.
        self._records: list[dict[str, Tensor]] = []
        self._timings: list[tuple[float, float, float]] = []  # ms a step: in all, of this process's CPU, in labels
        self._writer = SummaryWriter(task.curves, purge_step=step + 1) if fabric.is_global_zero else None
        self._next_log, self._next_save = 0.0, time.perf_counter() + SAVE_EVERY_S
        self._since = time.perf_counter(), time.process_time()

    def add(self, sums: dict[str, Tensor]) -> None:
        self._sums.append({name: value.detach() for name, value in sums.items()})

    def end_step(self, gradient_norm: Tensor) -> None:
        task, passes = self._task, self._task.passes
        means = torch.stack([torch.stack([*sums.values()]) for sums in self._sums]).sum(0) / passes.batch_size
        record = dict(zip(self._sums[0], means, strict=True))
        self._records.append(record | {"gradient_norm": gradient_norm / passes.processes})
        self._sums, self.step = [], self.step + 1
        last = self.step == task.steps
        validate = last or self.step % (task.validate_every or task.steps) == 0
        if not (validate or self.step % LOOK_EVERY == 0):
            return
        self._look()
        if self._fabric.is_global_zero and (task.saves_last if last else time.perf_counter() >= self._next_save):
            self._save()
        if validate and (metrics := task.validate(self.step, self._writer)):
            self._plot("validation", metrics)
            figures = ", ".join(f"{name} {value:.2f}" for name, value in metrics.items())
            _log.info(f"Validation at step {self.step}: {figures}")
        self._since = time.perf_counter(), time.process_time()

    def speed(self) -> dict[str, float]:
        """Medians, so that compilation does not count; nor do validation and saving."""
        step_ms, cpu_ms, label_ms = map(statistics.median, zip(*self._timings, strict=True))
        return {
            "ms_per_step": round(step_ms, 2),
            "cpu_ms_per_step": round(cpu_ms, 2),
            "samples_per_second": round(1e3 * self._task.passes.batch_size / step_ms, 1),
            "label_share": round(label_ms / step_ms, 3),
        }

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()

    def _look(self) -> None:
        task, records, self._records = self._task, self._records, []
        shares = torch.stack([torch.stack([*record.values()]) for record in records])
        table = self._fabric.strategy.all_reduce(shares, reduce_op="sum").cpu()
        if not (finite := table.isfinite().all(1)).all():
            row = int(finite.int().argmin())
            names = [name for name, value in zip(records[0], table[row], strict=True) if not value.isfinite()]
            raise self._diverged(self.step - len(records) + row, names)
        seconds = np.array([time.perf_counter(), time.process_time()]) - self._since
        step_ms, cpu_ms = (1e3 * seconds / len(records)).tolist()
        self._timings.append((step_ms, cpu_ms, task.label_ms() / len(records)))
        self.losses = dict(zip(records[0], table.mean(0).tolist(), strict=True))
        rate = self._optimizer.param_groups[0]["lr"]
        self._plot("train", self.losses | {"learning_rate": rate, "ms_per_step": step_ms})
        if time.perf_counter() >= self._next_log:
            self._next_log = time.perf_counter() + LOG_EVERY_S
            left = timedelta(seconds=round((task.steps - self.step) * step_ms / 1e3))
            loss = self.losses["loss"]
            _log.info(f"Step {self.step} of {task.steps}: loss {loss:.3f}, {step_ms:.0f} ms a step, {left} left.")
            if advice := task.advice(self.losses):
                _log.info(advice)

    def _diverged(self, step: int, names: list[str]) -> InputError:
        tokens, path = self._task.passes.tokens(step), self._task.folder.path / "non_finite.json"
        if self._fabric.is_global_zero:
            write_json(path, {"step": step + 1, "not_finite": names, "tokens": tokens})
        return InputError(
            f"Step {step + 1}: {names[0]} is not finite on the batch of {', '.join(tokens[:4])} (listed in {path}).\n"
            f"Nothing was saved after it. Look at those samples, or lower {self._task.rate_setting}."
        )

    def _save(self) -> None:
        started = time.perf_counter()
        self._task.folder.save_state(self.step, self._task.saved, self._optimizer)
        self._task.export(self.step)
        self._next_save = time.perf_counter() + max(SAVE_EVERY_S, SAVE_SPACING * (time.perf_counter() - started))

    def _plot(self, group: str, values: dict[str, float]) -> None:
        if self._writer is not None:
            for name, value in values.items():
                self._writer.add_scalar(f"{group}/{name}", value, self.step)
