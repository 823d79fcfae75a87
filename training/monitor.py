"""What happens between steps: checking for divergence, logging, validating and saving."""

import statistics
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import lightning
import numpy as np
import torch
from torch.utils.tensorboard import SummaryWriter

from emplan_ros.core.errors import InputError
from emplan_ros.core.files import write_json
from emplan_ros.policy.checkpoint import Checkpoint
from emplan_ros.training.batches import Samples
from emplan_ros.training.learner import Learner
from emplan_ros.training.validation import Outcomes, picture, predict, spread

LOOK_EVERY = 20  # steps; only then does the host wait for the losses
SAY_EVERY_S = 15.0
SAVE_EVERY_S = 30.0
SAVE_SPACING = 100  # or this many times as long as a save takes, if that is more


class Monitor(lightning.Callback):
    """`checkpoint` gives the weights as they stand after a number of steps."""

    def __init__(
        self, learner: Learner, held_out: Samples, checkpoint: Callable[[int], Checkpoint], say: Callable[[str], None]
    ) -> None:
        self.learner, self.held_out, self.checkpoint, self.say = learner, held_out, checkpoint, say
        self.losses: dict[str, float] = {}
        self.outcomes: Outcomes | None = None
        self._timings: list[tuple[float, float, float]] = []  # ms a step: in all, of this process's CPU, in labels
        self._writer: SummaryWriter | None = None

    def speed(self) -> dict[str, float]:
        """Medians, so that compilation does not count; nor do validation and saving."""
        step_ms, cpu_ms, label_ms = map(statistics.median, zip(*self._timings, strict=True))
        return {
            "ms_per_step": round(step_ms, 2),
            "cpu_ms_per_step": round(cpu_ms, 2),
            "samples_per_second": round(1e3 * self.learner.recipe.batch_size / step_ms, 1),
            "label_share": round(label_ms / step_ms, 3),
        }

    def on_train_start(self, trainer: lightning.Trainer, *_: Any) -> None:
        if trainer.is_global_zero:
            self._writer = SummaryWriter(self.learner.folder.path / "tensorboard", purge_step=self.learner.step + 1)
        self._next_say, self._next_save = 0.0, time.perf_counter() + SAVE_EVERY_S
        self._since = time.perf_counter(), time.process_time()

    def on_train_batch_end(self, trainer: lightning.Trainer, _: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        learner = self.learner
        last = learner.step == learner.steps
        validate = last or learner.step % (learner.recipe.validation.every or max(learner.steps // 10, 100)) == 0
        if (batch_idx + 1) % learner.passes.per_step or not (validate or learner.step % LOOK_EVERY == 0):
            return
        self._look()
        if trainer.is_global_zero and not last and time.perf_counter() >= self._next_save:
            self._save()
        if validate:
            self._validate()
        self._since = time.perf_counter(), time.process_time()

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()

    def _look(self) -> None:
        learner = self.learner
        records, learner.records = learner.records, []
        shares = torch.stack([torch.stack([*record.values()]) for record in records])
        table = learner.trainer.strategy.reduce(shares, reduce_op="sum").cpu()
        if not (finite := table.isfinite().all(1)).all():
            row = int(finite.int().argmin())
            names = [name for name, value in zip(records[0], table[row], strict=True) if not value.isfinite()]
            raise self._diverged(learner.step - len(records) + row, names)
        seconds = np.array([time.perf_counter(), time.process_time()]) - self._since
        step_ms, cpu_ms = (1e3 * seconds / len(records)).tolist()
        self._timings.append((step_ms, cpu_ms, learner.objective.label_time.take_ms() / len(records)))
        self.losses = dict(zip(records[0], table.mean(0).tolist(), strict=True))
        rate = learner.trainer.optimizers[0].param_groups[0]["lr"]
        self._log("train", self.losses | {"learning_rate": rate, "ms_per_step": step_ms})
        if time.perf_counter() >= self._next_say:
            self._next_say = time.perf_counter() + SAY_EVERY_S
            left = timedelta(seconds=round((learner.steps - learner.step) * step_ms / 1e3))
            self.say(
                f"Step {learner.step} of {learner.steps}: loss {self.losses['loss']:.3f}, "
                f"{step_ms:.0f} ms a step, {left} left."
            )
            if empty := [name for name, value in self.losses.items() if name.endswith("desirable_set") and not value]:
                self.say(f"KTO found nothing for its {' or '.join(empty)}. If that lasts, move the `kto` thresholds.")

    def _diverged(self, step: int, names: list[str]) -> InputError:
        passes, path = self.learner.passes, self.learner.folder.path / "non_finite.json"
        tokens = passes.samples.tokens(passes.indices(step))
        if self.learner.trainer.is_global_zero:
            write_json(path, {"step": step + 1, "not_finite": names, "tokens": tokens})
        return InputError(
            f"Step {step + 1}: {names[0]} is not finite on the batch of {', '.join(tokens[:4])} (listed in {path}).\n"
            "Nothing was saved after it. Look at those samples, or lower learning_rate."
        )

    def _save(self) -> None:
        learner, started = self.learner, time.perf_counter()
        learner.folder.save_state(learner.step, learner.objective.policy, learner.trainer.optimizers[0])
        self.checkpoint(learner.step).save(learner.folder.latest)
        self._next_save = time.perf_counter() + max(SAVE_EVERY_S, SAVE_SPACING * (time.perf_counter() - started))

    def _validate(self) -> None:
        learner, objective = self.learner, self.learner.objective
        indices = spread(self.held_out, learner.recipe.validation.samples)
        if not len(indices):
            return
        objective.eval()
        parts = predict(
            objective, self.held_out, np.array_split(indices, learner.passes.processes)[learner.global_rank]
        )
        if learner.passes.processes > 1:
            gathered: list[Any] = [None] * learner.passes.processes
            torch.distributed.all_gather_object(gathered, parts)
            parts = [part for some in gathered for part in some]
        self.outcomes = Outcomes(*map(torch.cat, zip(*parts, strict=True)))
        metrics = self.outcomes.metrics(self.checkpoint(learner.step).reward_weights, objective.heads)
        self._log("validation", metrics)
        if self._writer is not None:
            self._writer.add_image(
                "validation/plans", picture(objective, self.held_out), learner.step, dataformats="HWC"
            )
        self.say(
            f"Validation at step {learner.step}: " + ", ".join(f"{name} {value:.2f}" for name, value in metrics.items())
        )
        objective.train()

    def _log(self, group: str, values: dict[str, float]) -> None:
        if self._writer is not None:
            for name, value in values.items():
                self._writer.add_scalar(f"{group}/{name}", value, self.learner.step)
