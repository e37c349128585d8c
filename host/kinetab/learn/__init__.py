"""Learners: numbers in, numbers out. They know nothing of images."""
