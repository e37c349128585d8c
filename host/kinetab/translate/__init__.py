"""Translates the Python kernels into each build's source. setup.py imports it, so it must not need numpy."""
