"""The host's representation of a model, and the encoding and migration of its image."""
