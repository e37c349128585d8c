"""The host side of the front ends, which turn a sensor's samples into frames.

Each module builds the table of one front-end kernel and names its output columns. The frames themselves are computed
by the runtime's kernels (`base.run_stage`), so a learner sees exactly the values that a board computes.
"""
