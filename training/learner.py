"""The schedule of the learning rate."""

import math


def rate_factor(step: int, steps: int, warmup: float) -> float:
    """A linear warm-up, then a cosine, for a step counted from 0."""
    ramp = math.ceil(warmup * steps)
    return (step + 1) / ramp if step < ramp else (1 + math.cos(math.pi * (step - ramp) / (steps - ramp))) / 2
