"""The `emplan` command. Each module here is the verb of its name, and each folder a group of verbs.

A verb imports its work inside its function, so that `--help` stays instant.
"""

import importlib
import pkgutil
import sys
from types import ModuleType

import typer

from emplan_ros.core.errors import InputError

EXTRAS = {
    **dict.fromkeys(["lightning", "omegaconf", "sklearn", "tensorboard"], "train"),
    **dict.fromkeys(["pyogrio", "pyproj"], "navsim"),
    **dict.fromkeys(["libsumo", "sumo", "sumolib", "traci"], "sim"),
}


def _verbs(package: ModuleType, description: str | None) -> typer.Typer:
    app = typer.Typer(
        help=description,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(lambda: None)
    for _, name, is_group in pkgutil.iter_modules(package.__path__):
        if not name.startswith("_"):
            module = importlib.import_module(f"{package.__name__}.{name}")
            if is_group:
                app.add_typer(_verbs(module, module.__doc__), name=name)
            else:
                app.command(name)(getattr(module, name))
    return app


def main(arguments: list[str] | None = None) -> None:
    try:
        _verbs(sys.modules[__name__], "EMPlan, a camera planner for ROS 2.")(arguments, prog_name="emplan")
    except (InputError, OSError) as error:
        print(f"emplan: {error}", file=sys.stderr)
        sys.exit(2)
    except ModuleNotFoundError as error:
        if error.name not in EXTRAS:
            raise
        cure = f"In the checkout of emplan_ros, run: pip install '.[{EXTRAS[error.name]}]'"
        print(f"emplan: this command needs {error.name}, which is not installed. {cure}", file=sys.stderr)
        sys.exit(2)
