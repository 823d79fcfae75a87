"""Where the library's log goes. With no handler, Python prints warnings and errors to standard error."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def logging_to(handler: logging.Handler, name: str = "emplan_ros") -> Iterator[None]:
    """During the block, the handler is given all that the named package logs, from INFO up."""
    logger = logging.getLogger(name)
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
