import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float32]

def quantise_readings(
    readings: _Floats, offsets: _Floats, gains: _Floats, full_scale: int, missing: int, out: NDArray[np.int16]
) -> None: ...
