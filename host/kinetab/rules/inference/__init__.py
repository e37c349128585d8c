"""Theories, and inference of the fluents that hold."""
