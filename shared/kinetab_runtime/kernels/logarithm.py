"""The fixed-point base-2 logarithm that the front ends share."""

OCTAVE = 256  # counts per factor of two


def log2(value: int) -> int:
    """Return OCTAVE * log2(value) within 3 counts, for 0 < value < 2**30."""
    if value < 1 << 14:
        value <<= 15
        result = 0
    else:
        result = 15 * OCTAVE
    # Now value >= 2**14. Normalise it to below 2**15, and add the octaves to the result.
    result -= OCTAVE
    if value >= 1 << 22:
        value >>= 8
        result += 8 * OCTAVE
    if value >= 1 << 18:
        value >>= 4
        result += 4 * OCTAVE
    if value >= 1 << 16:
        value >>= 2
        result += 2 * OCTAVE
    if value >= 1 << 15:
        value >>= 1
        result += OCTAVE
    # Approximate the mantissa with a parabola through both ends of the octave, which keeps the result monotonic.
    fraction = value - (1 << 14)
    return result + ((fraction + ((fraction * ((1 << 14) - fraction) >> 14) * 89 >> 8) + 32) >> 6)
