"""CRFsuite as a peer of the `crf` method, trained on the same frames with every candidate feature."""

import tempfile
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pycrfsuite
from numpy.typing import NDArray

from kinetab import DataSet, Model
from kinetab.contract import UNLABELLED
from kinetab.training.hmm_common import counts_to_float32
from kinetab.training.settings import MethodSettings
from kinetab.training.states.crf import MAX_LOOK_AHEAD
from kinetab.training.states.features import CandidateFeatures
from kinetab.training.states.timing import plan_timing
from kinetab.training.task import LayerTask
from kinetab.training.trainer import quantise_recording

ITERATION_COUNTS = (25, 50, 100)
L2_PENALTIES = (1, 10, 100)
ACCURACY_TOLERANCE = 0.005

type LabelledFrames = tuple[NDArray[np.float32], NDArray[np.int32]]


class CrfsuiteResult(NamedTuple):
    iteration_count: int
    l2_penalty: float
    seconds: float  # processor time of the optimiser alone
    accuracy: float  # of Viterbi decoding on complete recordings


class CrfsuitePeer:
    """Uses the sensors and labels of the kinetab `model`."""

    def __init__(self, model: Model, train_set: DataSet, test_set: DataSet) -> None:
        train, test = (list(_compute_labelled_frames(dataset, model)) for dataset in (train_set, test_set))
        all_values = np.concatenate([values for values, _ in train])
        self._mean, self._std = np.nanmean(all_values, axis=0), np.nanstd(all_values, axis=0) + 1e-6
        self._trainer = pycrfsuite.Trainer(verbose=False)
        for values, labels in train:
            self._trainer.append(self._build_items(values), [*map(str, labels)])
        self._test_sequences = [pycrfsuite.ItemSequence(self._build_items(values)) for values, _ in test]
        self._test_labels = np.concatenate([labels for _, labels in test])

    def train_and_score(self, iteration_count: int, l2_penalty: float) -> CrfsuiteResult:
        # The default minfreq drops every feature whose values sum to less than zero, which is half of these.
        self._trainer.set_params({"max_iterations": iteration_count, "c2": l2_penalty, "feature.minfreq": -1e9})
        with tempfile.TemporaryDirectory() as directory:
            path, start = str(Path(directory, "model")), time.process_time()
            self._trainer.train(path)
            seconds, tagger = time.process_time() - start, pycrfsuite.Tagger()
            with tagger.open(path):
                predicted = [int(label) for sequence in self._test_sequences for label in tagger.tag(sequence)]
        return CrfsuiteResult(iteration_count, l2_penalty, seconds, float(np.mean(self._test_labels == predicted)))

    def select_settings(self) -> CrfsuiteResult:
        """Return the fastest run whose accuracy is within ACCURACY_TOLERANCE of the best."""
        results = [self.train_and_score(*settings) for settings in product(ITERATION_COUNTS, L2_PENALTIES)]
        min_accuracy = max(result.accuracy for result in results) - ACCURACY_TOLERANCE
        return min((result for result in results if result.accuracy >= min_accuracy), key=lambda each: each.seconds)

    def _build_items(self, values: NDArray[np.float32]) -> list[dict[str, float]]:
        names, standardised = [*map(str, range(len(self._mean)))], np.nan_to_num((values - self._mean) / self._std)
        return [dict(zip(names, row, strict=True), bias=1.0) for row in standardised.tolist()]


def _compute_labelled_frames(dataset: DataSet, model: Model) -> Iterator[LabelledFrames]:
    labels = model.layers[0].labels
    recordings = tuple(quantise_recording(recording, model.sensors) for recording in dataset.recordings)
    task = LayerTask("", recordings, model.sensors, (0,), labels, settings=MethodSettings())
    timing = plan_timing(task, MAX_LOOK_AHEAD)
    candidates = CandidateFeatures(task, timing.period)
    for recording in recordings:
        frames = candidates.compute_frames(recording.counts)
        targets = recording.compute_frame_labels(labels, timing.period, len(frames), timing.look_ahead)
        indices = np.flatnonzero(targets != UNLABELLED)
        yield counts_to_float32(candidates.compute_values(frames, indices)), targets[indices]
