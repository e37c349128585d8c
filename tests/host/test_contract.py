from fractions import Fraction
from itertools import permutations

import pytest

from kinetab.contract import Channel, Sensor, find_vectors


def find_named_vectors(names, units=None):
    vectors = find_vectors(list(zip(names, units or [""] * len(names), strict=True)))
    return [" ".join(names[index] for index in vector) for vector in vectors]


@pytest.mark.parametrize(
    "axes", ["ax ay az", "accX accY accZ", "x y z", "X-axis Y-axis Z-axis", "gyro_x_left gyro_y_left gyro_z_left"]
)
def test_named_axes_form_a_vector_in_any_column_order(axes):
    for names in permutations(["noise", *axes.split()]):
        assert find_named_vectors(names) == [axes]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("ax gx ay gy az gz", ["ax ay az", "gx gy gz"]),
        ("hr ankle_fwd ankle_vert ankle_lat", ["ankle_fwd ankle_vert ankle_lat"]),
        ("c1 c2 c3 c4 c5 c6", ["c1 c2 c3", "c4 c5 c6"]),
        ("c1 c2 c3 c4", []),
        ("ax ay", []),
    ],
)
def test_channels_are_grouped_by_name(names, expected):
    assert find_named_vectors(names.split()) == expected


def test_axes_must_share_a_unit():
    assert find_named_vectors(["x", "y", "z"], ["g", "g", "deg/s"]) == []


@pytest.mark.parametrize(
    ("kind", "z_gain", "expected"), [("motion", 1, ((2, 1, 0),)), ("motion", 2, ()), ("values", 1, ())]
)
def test_sensor_vectors_require_a_motion_sensor_and_a_shared_scale(kind, z_gain, expected):
    channels = (Channel("az", "g", 0, z_gain), Channel("ay", "g", 0, 1), Channel("ax", "g", 0, 1))
    assert Sensor("sensor", kind, Fraction(50), channels).vectors == expected
