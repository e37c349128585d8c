"""Estimates of what a model costs on a board."""
