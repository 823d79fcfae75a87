"""What a checkpoint is fit for: the speeds that it knows, and the evidence that it can drive a real vehicle."""

from dataclasses import dataclass

from emplan_ros.core.errors import InputError

# The least that says anything. They do not make weights safe; they only rule out those that cannot be.
MIN_TRAINED_S, MIN_HELD_OUT_S = 300, 60


@dataclass(frozen=True)
class HeldOutError:
    """The mean distance from the driver's path, on drives that the weights were not trained on."""

    real: bool  # or else simulated
    moving_s: float  # how long the car moved in them
    error_m: float
    constant_velocity_error_m: float
    view: float = 0.0  # the share of the model's view that the cameras of those drives covered


@dataclass(frozen=True)
class Fitness:
    top_speed_mps: float
    real_s: float  # how long the real recordings are that the weights were trained on
    held_out: HeldOutError | None = None
    knows_way_back: bool = True  # whether any training sample showed the car off its path


def objection_to_control(fitness: Fitness | None) -> str | None:
    """Why weights must not control a vehicle, with the cure."""
    evaluate = "Run `emplan evaluate` on real drives that they have not seen, and use the weights that it writes"
    if fitness is None:
        return f"they carry no record of being trained on real data and tested. {evaluate}"
    if not fitness.real_s:
        return "they were never trained on real data. Adapt them on your vehicle's own bags"
    if fitness.real_s < MIN_TRAINED_S:
        return f"they were trained on {fitness.real_s:.0f} s of real data. Adapt them on {MIN_TRAINED_S} s or more"
    if not fitness.knows_way_back:
        return "they never learnt to get back to their lane. Train them on bags prepared with --turn 8"
    held_out = fitness.held_out
    if not (held_out and held_out.real):
        return f"they were not tested on held-out real drives. {evaluate}"
    if held_out.moving_s < MIN_HELD_OUT_S:
        return f"they were tested on {held_out.moving_s:.0f} s of driving, and need {MIN_HELD_OUT_S} s. {evaluate}"
    if not held_out.error_m < held_out.constant_velocity_error_m:
        return (
            f"on held-out real drives they are {held_out.error_m:.2f} m from the driver's path, and constant velocity "
            f"only {held_out.constant_velocity_error_m:.2f} m. Train them on more data"
        )
    return None


def require_fit_for_control(weights: str, fitness: Fitness | None) -> None:
    if objection := objection_to_control(fitness):
        raise InputError(f"The weights {weights} must not control a vehicle: {objection}, or leave `control` off.")
