from pathlib import Path
from typing import Annotated

from typer import Option

from emplan_ros.core.errors import InputError
from emplan_ros.core.files import atomic_path


def export(
    weights: Annotated[str, Option(help="A checkpoint file, `sim`, or `road`, which sees no traffic lights.")],
    output: Annotated[Path, Option("--output", "-o", help="The .onnx file to write.")],
) -> None:
    """Write the policy as an ONNX model.

    It takes `strip` (uint8 RGB [1, H, W, 3]) and `status` ([1, 8]), and gives `poses`, `scores` and `rewards`.
    The plan is the candidate with the highest reward. docs/onnx.md gives further inputs, which `road` requires.
    """
    from emplan_ros.policy.checkpoint import Checkpoint
    from emplan_ros.policy.onnx import to_onnx

    if output.suffix != ".onnx":
        raise InputError(f"{output}: the output's name must end in .onnx.")
    if output.exists() and not _is_an_export(output):
        raise InputError(f"{output} exists, and `emplan export` did not write it. Choose another name.")
    model = to_onnx(Checkpoint.load(weights))
    with atomic_path(output) as partial:
        partial.write_bytes(model)
    print(f"Wrote {output} ({len(model) / 1e6:.1f} MB).")


def _is_an_export(path: Path) -> bool:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load_from_string(path.read_bytes())
    except DecodeError:
        return False
    # A tool that quantises or edits a model keeps its metadata, but signs it.
    return model.producer_name == "pytorch" and {"heads", "rig"} <= {each.key for each in model.metadata_props}
