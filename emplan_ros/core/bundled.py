"""What every place that offers the bundled weights says of them. It imports nothing, so `--help` stays quick."""

WEIGHTS_HELP = (
    "A checkpoint or an .onnx policy; `road`, for real cameras in replay and shadow mode, "
    "which sees no traffic lights; or `sim`, for the simulator."
)
NO_LIGHTS = (
    "These weights see road, vehicles and people, and no traffic lights or signs: they plan through a red light."
)
