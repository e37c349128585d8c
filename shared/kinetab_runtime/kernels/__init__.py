"""The code that runs per sample or per frame, written in the integer subset of Python that docs/kernels.md defines."""
