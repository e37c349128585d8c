import numpy as np
from numpy.typing import NDArray

type _RealArray = NDArray[np.floating]
type _Indices = NDArray[np.int32]

def run_sweep(
    local: _RealArray,
    bounds: _Indices,
    incoming: _Indices,
    factor_indices: _Indices,
    factors: _RealArray,
    messages: _RealArray,
    evidence: _RealArray,
    marginals: _RealArray,
    damping: float,
    maximise: bool,
) -> None: ...
