"""Identifies the runtime. The installer replaces this file with one that has the source digest and the kernel build."""

STAMP = ""
