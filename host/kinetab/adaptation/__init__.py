"""Adaptation of a trained model to one wearer, without the original training data."""

from kinetab.adaptation.model_adaptation import AdaptationResult, adapt

__all__ = ["AdaptationResult", "adapt"]
