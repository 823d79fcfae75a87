"""The error for bad input."""


class InputError(Exception):
    """Input that the user can fix. The message names the file or topic, the cause and the cure."""
