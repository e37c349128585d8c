"""Builds the kernels as native MicroPython modules."""
