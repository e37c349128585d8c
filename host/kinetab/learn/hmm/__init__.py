"""Hidden Markov models in floating point. `kinetab.learn.hmm.classifier` has the scikit-learn classifier."""

from kinetab.learn.hmm.baum_welch import baum_welch
from kinetab.learn.hmm.chain import Chain
from kinetab.learn.hmm.emissions import Discrete, Gaussians
from kinetab.learn.hmm.fitting import Recipe, fit_hmm
from kinetab.learn.hmm.hmmlearn_import import from_hmmlearn
from kinetab.learn.hmm.model import HMM

__all__ = ["HMM", "Chain", "Discrete", "Gaussians", "Recipe", "baum_welch", "fit_hmm", "from_hmmlearn"]
