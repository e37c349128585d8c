"""Training methods for states layers, which report one label at a time."""
