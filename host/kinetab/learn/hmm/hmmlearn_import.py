"""Converts hmmlearn models. Only their public attributes are read, so hmmlearn need not be installed."""

import copy
from typing import Any

import numpy as np

from kinetab.errors import KinetabError
from kinetab.learn.hmm.chain import Chain
from kinetab.learn.hmm.emissions import Discrete, Emissions, Gaussians
from kinetab.learn.hmm.model import HMM


def from_hmmlearn(fitted: Any) -> HMM:
    """Return the equivalent of a GaussianHMM, GMMHMM or CategoricalHMM whose parameters were fitted or assigned."""
    class_names = {base.__name__ for base in type(fitted).__mro__}
    if not class_names & {"GaussianHMM", "GMMHMM", "CategoricalHMM"}:
        raise KinetabError(f"cannot use a {type(fitted).__name__}; give a GaussianHMM, GMMHMM or CategoricalHMM")
    try:
        chain = Chain(fitted.startprob_, fitted.transmat_)
        if "CategoricalHMM" in class_names:
            emissions: Emissions = Discrete(fitted.emissionprob_)
        else:
            emissions = _convert_gmm_hmm(fitted) if "GMMHMM" in class_names else _convert_gaussian_hmm(fitted)
    except AttributeError as error:
        raise KinetabError(f"the {type(fitted).__name__} is not fitted ({error}); call its fit method first") from None
    return HMM(chain, emissions)


def _convert_gaussian_hmm(fitted: Any) -> Gaussians:
    means, model = np.asarray(fitted.means_), copy.copy(fitted)
    model.n_features = means.shape[1]  # `covars_` reads it, but assigning the parameters does not set it
    covariances = np.asarray(model.covars_)
    if fitted.covariance_type == "spherical":
        # After fitting, hmmlearn repeats each state's matrix once per channel.
        covariances = covariances[:: len(covariances) // len(means)]
    if fitted.covariance_type in ("spherical", "diag"):
        covariances = np.diagonal(covariances, axis1=1, axis2=2)
    return Gaussians(means, covariances)


def _convert_gmm_hmm(fitted: Any) -> Gaussians:
    means, covariances = np.asarray(fitted.means_), np.asarray(fitted.covars_)
    if fitted.covariance_type == "spherical":
        covariances = np.broadcast_to(covariances[:, :, None], means.shape)
    elif fitted.covariance_type == "tied":
        covariances = np.repeat(covariances[:, None], means.shape[1], axis=1)
    return Gaussians(means, covariances, fitted.weights_)
