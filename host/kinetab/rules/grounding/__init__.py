"""Grounding of facts with clingo, and evaluation of atoms on the resulting tables."""
