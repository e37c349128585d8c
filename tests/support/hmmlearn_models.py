"""Small models fitted by hmmlearn, of every kind that kinetab reads."""

import numpy as np
from hmmlearn.hmm import GMMHMM, CategoricalHMM, GaussianHMM

CENTRES = np.array([[0.0, 0], [3, 1], [0, 3]])
TRANSITIONS = 0.1 + 0.7 * np.eye(3)
COVARIANCES = ("spherical", "diag", "tied", "full")
KINDS = ["discrete", *(f"{family} {covariance}" for family in ("gaussian", "mixture") for covariance in COVARIANCES)]


def sample_three_regimes(seed, length=600):
    """Return correlated frames that stay about 20 frames at each of three centres, and each frame's centre."""
    rng = np.random.default_rng(seed)
    path = np.repeat(rng.integers(3, size=length // 20), 20)
    noise = rng.normal(size=(length, 2)) @ [[0.8, 0.5], [0, 0.5]]
    return CENTRES[path] + noise, path


def fit_hmmlearn_model(kind):
    """Return a fitted model and held-out frames."""
    (training, _), (test_frames, _) = sample_three_regimes(0), sample_three_regimes(1)
    if kind == "discrete":
        training, test_frames = ((frames > 1.5) @ [[1], [2]] for frames in (training, test_frames))
        model = CategoricalHMM(3, n_features=4, n_iter=8, init_params="s", random_state=1)
        model.transmat_, model.emissionprob_ = TRANSITIONS, 0.1 + 0.6 * np.eye(3, 4)
        return model.fit(training), test_frames
    family, covariance = kind.split()
    options = {"covariance_type": covariance, "n_iter": 8, "init_params": "scw", "random_state": 0}
    model = GaussianHMM(3, **options) if family == "gaussian" else GMMHMM(3, 2, **options)
    model.transmat_ = TRANSITIONS
    model.means_ = CENTRES.copy() if family == "gaussian" else CENTRES[:, None] + [[-0.3], [0.3]]
    return model.fit(training), test_frames
