"""Converts learned parameters to integer tables, and tables to an image."""
