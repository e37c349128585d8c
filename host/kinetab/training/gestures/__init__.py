"""The gesture methods `dtw` and `gesture-hmm`, and the examples, checks and front ends that they share."""
