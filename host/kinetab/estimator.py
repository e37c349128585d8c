"""A scikit-learn classifier whose fitted model can be flashed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from kinetab.contract import find_vectors
from kinetab.data.conform import conform_recording
from kinetab.data.loading import load_recording
from kinetab.data.types import DataSet, Recording, Span
from kinetab.errors import KinetabError, Parameter
from kinetab.learn.classifier_base import SequenceClassifier, validate_labels
from kinetab.learn.sequences import get_column_names, remove_padding, split_sequences
from kinetab.scoring.clips import classify_clip
from kinetab.scoring.states import SampleTimes
from kinetab.streaming.recognizer import BlockRecognizer, recognise_counts
from kinetab.training.trainer import train

_SETTING_PREFIX = "settings__"


class ModelClassifier(SequenceClassifier):
    """Trains a model with any method, and predicts by streaming the input through its compiled image.

    `X` is a 3-D array [sequences, samples, channels], which may be padded with NaN or masked, or a list of arrays or
    data frames. `y` has one label per sequence, or one array per sequence with a label per sample. `X` may also be a
    single stream: a data frame with columns such as `ax`, or an array with a column for each of `channels`. `y` then
    has one label per row. In any other 2-D input, each row is a sequence of one channel.

    `rate` (in Hz), `channels` and `units` are as in `load_recording`, and the other parameters as in `train`.
    `settings` holds the method's own settings, which `set_params` also accepts as `settings__NAME`.

    The fitted attributes are `classes_` and `model_`, the `Model` to save or flash.
    """

    def __init__(
        self,
        method: str = "crf",
        *,
        rate: float | None = None,
        channels: str | Sequence[str] | None = None,
        units: str | None = None,
        background: Sequence[Any] = (),
        max_bytes: int | None = None,
        max_delay: float | None = None,
        seed: int = 0,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.method = method
        self.rate = rate
        self.channels = channels
        self.units = units
        self.background = background
        self.max_bytes = max_bytes
        self.max_delay = max_delay
        self.seed = seed
        self.settings = settings

    def set_params(self, **parameters: Any) -> Self:
        setting_names = [name for name in parameters if name.startswith(_SETTING_PREFIX)]
        settings = {name.removeprefix(_SETTING_PREFIX): parameters.pop(name) for name in setting_names}
        super().set_params(**parameters)
        if settings:
            self.settings = {**(self.settings or {}), **settings}
        return self

    def fit(self, X: Any, y: Any, groups: ArrayLike | None = None) -> Self:
        """`groups` has the subject of each entry of `X`. Training then validates its choices by subject."""
        is_stream = self._is_stream(X)
        sequences = [X] if is_stream else split_sequences(X)
        entry_count = len(X) if is_stream else len(sequences)
        if groups is not None and np.shape(groups) != (entry_count,):
            raise KinetabError(t"X has {entry_count} entries, but {Parameter('groups')} has shape {np.shape(groups)}")
        subjects: list[Any] = [None] * len(sequences) if groups is None else list(map(str, np.asarray(groups)))
        self.has_sample_labels_ = is_stream or _has_label_arrays(y)
        if is_stream:  # each run of one subject's rows becomes a recording
            labels = validate_labels(y, entry_count)
            runs = [slice(0, entry_count)] if groups is None else list(_find_runs(np.asarray(groups)))
            sequences, y = [X[run] for run in runs], [labels[run] for run in runs]
            subjects = [subjects[run.start] for run in runs]
        recordings = self._load_recordings(sequences)
        if self.has_sample_labels_:
            label_arrays = _validate_label_arrays(y, list(map(_count_samples, recordings)))
        else:
            label_arrays = list(validate_labels(y, entry_count)[:, None])
        self.classes_ = np.unique(np.concatenate(label_arrays))
        labelled = [
            replace(recording, spans=_create_spans(recording, labels), subject=subject)
            for recording, labels, subject in zip(recordings, label_arrays, subjects, strict=True)
        ]
        self.model_ = train(
            DataSet(tuple(labelled)),
            self.method,
            background=[str(label) for label in self._get_background()],
            max_bytes=self.max_bytes,
            max_delay=self.max_delay,
            seed=self.seed,
            **(self.settings or {}),
        )
        return self

    def predict(self, X: Any) -> Any:
        """Return a label per row of a stream, and otherwise labels in the form of the `y` that was fitted.

        Where the model reports no label, the result is the first `background` label or else "unknown", which is -1 if
        the labels are numbers.
        """
        check_is_fitted(self)
        if self._is_stream(X):
            return self._predict_samples(*self._load_recordings([X]))
        recordings = self._load_recordings(split_sequences(X))
        if self.has_sample_labels_:
            return list(map(self._predict_samples, recordings))
        recognizer = BlockRecognizer(self.model_)
        clips = (conform_recording(recording, self.model_.sensors) for recording in recordings)
        return self._decode_labels([classify_clip(self.model_, recognizer, 0, counts) for counts in clips])

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy, over samples if the labels are per sample and otherwise over sequences."""
        predicted = self.predict(X)
        if isinstance(predicted, list):
            y = np.concatenate(_validate_label_arrays(y, list(map(len, predicted))))
            predicted = np.concatenate(predicted)
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _get_background(self) -> list[Any]:
        return [self.background] if isinstance(self.background, str) else list(self.background)

    def _is_stream(self, X: Any) -> bool:
        channels = self.channels.split(",") if isinstance(self.channels, str) else list(self.channels or ())
        if column_names := get_column_names(X):
            return bool(channels) or _has_axis_columns(column_names)
        return len(channels) > 1 and getattr(X, "shape", ())[1:] == (len(channels),)

    def _load_recordings(self, sequences: Sequence[Any]) -> list[Recording]:
        recordings = []
        for index, sequence in enumerate(map(remove_padding, sequences)):
            name = f"sequence {index}"
            recording = load_recording(sequence, name=name, rate=self.rate, channels=self.channels, units=self.units)
            if getattr(self, "has_sample_labels_", False) and _count_samples(recording) != len(sequence):
                rate = Parameter("rate")
                raise KinetabError(t"{name}: labels per sample need evenly spaced rows; drop the times and give {rate}")
            recordings.append(recording)
        return recordings

    def _predict_samples(self, recording: Recording) -> NDArray[Any]:
        events = recognise_counts(self.model_, conform_recording(recording, self.model_.sensors), recording.start)
        times = SampleTimes(recording.start, recording.signals[0].rate, _count_samples(recording))
        event_indices = np.full(times.sample_count, -1)
        for index, event in enumerate(events):
            event_indices[times.get_index(event.start) : times.get_index(event.end)] = index
        return self._decode_labels([*(event.label for event in events), None])[event_indices]

    def _decode_labels(self, names: Sequence[str | None]) -> NDArray[Any]:
        """Convert the model's label names back to the values of `y`."""
        classes: dict[str | None, Any] = {str(label): label for label in self.classes_}
        default = next(iter(self._get_background()), "unknown" if isinstance(self.classes_[0], str) else -1)
        return np.array([classes.get(name, default) for name in names])


def _has_axis_columns(names: Sequence[str]) -> bool:
    """Whether the columns include x, y and z axes. Numbered columns are the time steps of one sequence per row."""
    return bool(find_vectors([(name, "") for name in names if not name[-1:].isdigit()]))


def _has_label_arrays(y: Any) -> bool:
    """Whether `y` has an array of labels per sequence. A column vector has one label per sequence."""
    if isinstance(y, list | tuple) or getattr(y, "dtype", None) == np.object_:
        return any(np.size(labels) > 1 for labels in y)
    return isinstance(y, np.ndarray) and y.ndim == 2 and y.shape[1] > 1


def _validate_label_arrays(y: Any, sample_counts: Sequence[int]) -> list[NDArray[Any]]:
    """The rows of a 2-D array of labels are cut to the sequences' lengths, since they are padded alike."""
    if len(y) != len(sample_counts):
        raise KinetabError(t"X has {len(sample_counts)} sequences, but {Parameter('y')} has {len(y)} label arrays")
    is_padded = getattr(y, "ndim", 1) == 2
    pairs = zip(y, sample_counts, strict=True)
    return [validate_labels(labels[:count] if is_padded else labels, count) for labels, count in pairs]


def _count_samples(recording: Recording) -> int:
    return len(recording.signals[0].values)


def _find_runs(values: NDArray[Any]) -> Iterator[slice]:
    changes = np.flatnonzero(values[1:] != values[:-1]) + 1
    return (slice(start, stop) for start, stop in pairwise([0, *changes.tolist(), len(values)]))


def _create_spans(recording: Recording, labels: NDArray[Any]) -> tuple[Span, ...]:
    """The labels divide the recording evenly: there is one per sample, or one in all."""
    times = np.linspace(recording.start, recording.end, len(labels) + 1)
    return tuple(
        Span(times[run.start].item(), times[run.stop].item(), str(labels[run.start])) for run in _find_runs(labels)
    )
