"""Input that exercises the numeric limits of the kernels."""

import numpy as np


def generate_stress_blocks(model, steps, seed=0):
    """Return blocks that alternate between zeros, noise of varying amplitude, extreme values and missing values."""
    rng = np.random.default_rng(seed)
    shape = (steps, model.image.block_words)
    shifts = np.repeat(rng.choice([0, 2, 5, 9, 16], steps // 8 + 1), 8)[:steps, None]
    blocks = rng.integers(-32768, 32768, shape) >> shifts
    mode = np.repeat(rng.integers(10, size=steps // 3 + 1), 3)[:steps]
    blocks[mode == 0] = rng.choice([-32767, 32767], shape)[mode == 0]
    blocks[mode == 1] = -32768
    blocks[(mode == 2)[:, None] & (rng.random(shape) < 0.3)] = -32768
    return blocks.astype(np.int16)
