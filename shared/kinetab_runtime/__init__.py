"""Runs a kinetab image, on a board and on the host."""
