"""Parsing of clingo text, Event Calculus rules and mode declarations."""
