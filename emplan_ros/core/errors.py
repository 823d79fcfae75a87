"""The error for bad input, and how errors are put to the user."""

import errno
import os

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class InputError(Exception):
    """Input that the user can fix. The message names the file or topic, the cause and the cure."""


def describe(error: InputError | OSError) -> str:
    """The last words of a command or a node."""
    if isinstance(error, InputError) or not error.errno:
        return f"emplan: {error}"
    where = f"{error.filename}: " if error.filename else ""
    if error.errno in NO_ROOM:
        return f"emplan: {where}{os.strerror(error.errno)}. Make room on that disk, and repeat the command."
    return f"emplan: {where}{error.strerror}."
