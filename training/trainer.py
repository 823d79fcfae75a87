"""Running a Lightning module on the hardware, for the policy and for the behaviour model."""

import logging
import signal
import warnings
from collections.abc import Callable, Sequence

import lightning
import torch
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.exceptions import SIGTERMException
from torch._dynamo.exc import BackendCompilerFailed

from emplan_ros.core.errors import InputError
from emplan_ros.training.machine import Hardware


def fit(
    module: lightning.LightningModule,
    hardware: Hardware,
    passes_per_step: int,
    say: Callable[[str], None],
    callbacks: Sequence[lightning.Callback] = (),
) -> bool:
    """Whether this is the process that writes the results."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    with warnings.catch_warnings(), hardware.tuned():
        warnings.filterwarnings("ignore", module="lightning")  # advice on settings that users of a recipe do not hold
        trainer = lightning.Trainer(
            accelerator=hardware.device.type,
            devices=hardware.processes if hardware.device.index is None else [hardware.device.index],
            num_nodes=hardware.hosts,
            strategy=DDPStrategy(gradient_as_bucket_view=True) if hardware.hosts * hardware.processes > 1 else "auto",
            plugins=[hardware.cluster],
            max_epochs=1,
            accumulate_grad_batches=passes_per_step,
            use_distributed_sampler=False,
            benchmark=True,
            callbacks=list(callbacks),
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        try:
            trainer.fit(module)
        except torch.OutOfMemoryError as error:
            raise InputError(
                "The GPU's memory is too small for machine.micro_batch. Halve it; the batch stays."
            ) from error
        except BackendCompilerFailed as error:
            cause = str(error.inner_exception).strip().partition("\n")[0]
            raise InputError(
                f"torch.compile failed ({cause}).\nInstall gcc, g++ and python3-dev, or add machine.compile=false."
            ) from error
        except SystemExit as ended:  # Lightning answers SIGTERM with status 0, which would pass for success
            say("Stopped. The same command resumes from the last save.")
            raise SystemExit(128 + (signal.SIGTERM if isinstance(ended, SIGTERMException) else signal.SIGINT)) from None
    return trainer.is_global_zero
