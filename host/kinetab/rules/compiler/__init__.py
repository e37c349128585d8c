"""Compilation of a theory for a board, and replay of facts to the compiled model."""
