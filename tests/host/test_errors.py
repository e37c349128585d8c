import copy
import logging

import pytest

from kinetab.errors import KinetabError, Parameter, prefix_errors, require_known
from kinetab.log import reset_warnings, warn_once


def test_error_keeps_parameter_fields_through_prefixes_and_copies():
    with pytest.raises(KinetabError) as caught, prefix_errors("kinetab.toml"):
        raise KinetabError(t"layer {'a'!r} requires {1234:,} bytes, but {Parameter('max_bytes', 500)}")
    error = copy.deepcopy(caught.value)  # reconstructs it as a worker process does
    assert str(error) == "kinetab.toml: layer 'a' requires 1,234 bytes, but max_bytes=500"
    assert (error.parameter, error.value) == ("max_bytes", 500)
    assert error.message.format(lambda parameter: f"<{parameter.name}>").endswith("but <max_bytes>")


def test_unknown_name_suggests_the_nearest():
    with pytest.raises(KinetabError, match="unknown method 'dwt'; did you mean 'dtw'"):
        require_known("method", "dwt", ["crf", "dtw"])


def test_repeated_warning_is_logged_once_with_percent_signs_intact(caplog):
    reset_warnings()
    with caplog.at_level(logging.WARNING, "kinetab"):
        for _ in range(2):
            warn_once(t"{0.5:.0%} of the rows lack {Parameter('rate')}")
    assert caplog.messages == ["50% of the rows lack rate"]
