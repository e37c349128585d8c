"""Weighted Event Calculus rules: learning from facts, inference, evaluation and compilation for a board.

The imports are lazy so that the clingo worker process starts without numpy.
"""

lazy from kinetab.learn.rules import Settings
lazy from kinetab.rules.compiler.theory_compiler import compile_rules
lazy from kinetab.rules.evaluation.crossval import cross_validate
lazy from kinetab.rules.evaluation.scores import evaluate
lazy from kinetab.rules.inference.reasoner import infer
lazy from kinetab.rules.inference.theory import Theory
lazy from kinetab.rules.learning.learner import RuleLearner
lazy from kinetab.rules.syntax.source import Source

__all__ = ["RuleLearner", "Settings", "Source", "Theory", "compile_rules", "cross_validate", "evaluate", "infer"]
