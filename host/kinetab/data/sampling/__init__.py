"""Streams of samples on a uniform time grid."""
