"""Dynamic time warping: distances, paths, averages and nearest neighbours of multivariate sequences.

>>> distance([0, 1, 2, 2], [0, 0, 1, 2])
0.0
"""

from kinetab.learn.dtw.averaging import average, resample
from kinetab.learn.dtw.distances import distance, distance_matrix, nearest, warping_path
from kinetab.learn.dtw.warping import Warping
lazy from kinetab.learn.dtw.classifier import DTWClassifier  # imports scikit-learn, which is slow

__all__ = ["DTWClassifier", "Warping", "average", "distance", "distance_matrix", "nearest", "resample", "warping_path"]
