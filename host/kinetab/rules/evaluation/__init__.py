"""Scores, cross-validation and their reports."""
