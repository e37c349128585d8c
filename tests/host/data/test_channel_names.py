"""The channel names and units that the host and the board share."""

import pytest
from scipy import constants

from kinetab.data.channel_names import get_channel_key
from kinetab.data.units import get_conversion
from kinetab_runtime.channel_names import get_standard_name


@pytest.mark.parametrize(
    ("name", "unit", "expected"),
    [
        ("accX", "", "ax"),
        ("Acceleration y", "", "ay"),
        ("z_gyro", "", "gz"),
        ("Compass X-axis", "", "mx"),
        ("x", "mg", "ax"),
        ("x", "rpm", "gx"),
        ("x", "", "x"),
        ("xa", "", "xa"),
        ("Lux", "", "light"),
        ("acc", "", "acc"),
        ("tempx", "", "tempx"),
    ],
)
def test_host_and_board_give_the_same_standard_name(name, unit, expected):
    assert get_standard_name(name, unit) == get_channel_key(name, unit=unit) == expected


@pytest.mark.parametrize(
    ("source", "target", "scale"),
    [
        ("g", "m/s^2", constants.g),
        ("mg", "ft/s^2", constants.g / 1000 / constants.foot),
        ("deg/s", "rad/s", constants.degree),
        ("rpm", "mdps", 6000),
        ("gauss", "nT", 1e5),
    ],
)
def test_unit_conversion_matches_physical_constants(source, target, scale):
    assert get_conversion(source, target) == pytest.approx((scale, 0), rel=1e-12)
