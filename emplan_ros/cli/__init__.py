"""The `emplan` command. Each module here is the verb of its name, and each folder a group of verbs.

A verb imports its work inside its function, so that `--help` stays instant.
"""

import atexit
import gc
import importlib
import pkgutil
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

import typer

from emplan_ros.core.errors import NO_ROOM, InputError, describe
from emplan_ros.core.folder import holding_folders
from emplan_ros.core.requirements import missing_extra


@contextmanager
def _explaining_interruption() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print("emplan: interrupted. Repeat the command to finish it; long work resumes.", file=sys.stderr)
        raise typer.Exit(130) from None


def _on_thread_error(failure: threading.ExceptHookArgs) -> None:
    """TensorBoard's thread hands a full disk on to the main one, which tells of it in a line."""
    if getattr(failure.exc_value, "errno", None) not in NO_ROOM:
        threading.__excepthook__(failure)


def _at_home(argument: str) -> str:
    """Shells leave the tilde of `--output=~/runs` and of "~/my runs", which would make a folder named ~."""
    return re.sub(r"^(--[\w-]+=)?~(?=/)", lambda found: f"{found[1] or ''}{Path.home()}", argument)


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
                app.command(name)(_explaining_interruption()(getattr(module, name)))
    return app


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:  # the process is ours
        # Full collections walk all of torch's objects to no gain, several times during the imports and again at exit.
        gc.set_threshold(2000, 10, 100)
        atexit.register(gc.freeze)
    arguments = [_at_home(each) for each in (sys.argv[1:] if arguments is None else arguments)]
    threading.excepthook = _on_thread_error
    try:
        with holding_folders():
            _verbs(sys.modules[__name__], "EMPlan, a camera planner for ROS 2.")(arguments, prog_name="emplan")
    except (InputError, OSError) as error:
        print(describe(error), file=sys.stderr)
        sys.exit(2)
    except ModuleNotFoundError as error:
        if not (message := missing_extra(error)):
            raise
        print(f"emplan: {message}", file=sys.stderr)
        sys.exit(2)
