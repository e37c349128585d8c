"""Errors that some callers recover from."""

from kinetab.errors import KinetabError


class NoSamplesError(KinetabError):
    """A file holds no samples. It is skipped if other files of the recording or data set hold some."""


class UnknownRateError(KinetabError):
    """A file has no timestamps, and no rate was given."""


class TimeRestartError(KinetabError):
    """The timestamps go back. In a data set, the file is then split into takes."""


class MissingChannelsError(KinetabError):
    """A recording lacks requested channels."""
