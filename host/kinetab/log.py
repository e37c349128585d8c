"""Messages for the user, through the logger `kinetab`. Each record's `msg` is a `Message`."""

import logging
from functools import lru_cache

from kinetab.errors import Message, MessageLike

LOGGER = logging.getLogger("kinetab")


def log_info(message: MessageLike) -> None:
    LOGGER.info(Message(message))


def log_warning(message: MessageLike) -> None:
    LOGGER.warning(Message(message))


def warn_once(message: MessageLike) -> None:
    """Log a warning unless this process has logged it already, as when a search reads a recording many times."""
    _log_new_warning(Message(message))


def reset_warnings() -> None:
    """Let `warn_once` log every message again."""
    _log_new_warning.cache_clear()


_log_new_warning = lru_cache(maxsize=1024)(log_warning)
