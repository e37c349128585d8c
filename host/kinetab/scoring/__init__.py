"""Scores of compiled models on labelled recordings, and cross-validation."""
