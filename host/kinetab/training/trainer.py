"""The training path of every model: quantise the recordings, fit each layer, and compile the image.

`train` uses it for one layer. `kinetab.layered` extends it with a shared step, coupled layers and rules.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from kinetab.compile.image import compile_image
from kinetab.contract import Sensor
from kinetab.data.conform import conform_recording
from kinetab.data.inspection.integrity import check_dataset
from kinetab.data.loading import DatasetLike, load_dataset
from kinetab.data.types import DataSet, Recording
from kinetab.errors import KinetabError, Parameter, require_known
from kinetab.model.layers import Layer
from kinetab.model.model import Model
from kinetab.model.provenance import Provenance, create_provenance
from kinetab.training.layer_config import MethodLayerConfig, TrainingOptions
from kinetab.training.registry import DEFAULT_METHOD, get_method
from kinetab.training.sensor_scaling import fit_sensors
from kinetab.training.task import LayerTask, QuantisedRecording
from kinetab.validation import validate_parameters

NO_LABELS_MESSAGE = "there are no labels to learn; list them in labels.csv as recording,start,end,label"


def quantise_recording(recording: Recording, sensors: Sequence[Sensor]) -> QuantisedRecording:
    origin = recording.start
    spans = tuple(replace(span, start=span.start - origin, end=span.end - origin) for span in recording.spans)
    counts = conform_recording(recording, sensors, allow_absent=len(sensors) > 1)
    return QuantisedRecording(recording.name, tuple(counts), spans, recording.subject)


def select_scaling_recordings(dataset: DataSet, labels: Collection[str]) -> DataSet:
    """Return the recordings that set the sensors' rates and scales: those with one of `labels`, or else all.

    A recording of background alone may come from another device, so it must not set them.
    """
    recordings = [each for each in dataset.recordings if any(span.label in labels for span in each.spans)]
    return DataSet(tuple(recordings)) if recordings else dataset


def _validate_labels(task: LayerTask, config: MethodLayerConfig) -> None:
    background = Parameter("background")
    if not task.labels and task.background:
        raise KinetabError(t"{background} names every label, which leaves nothing to recognise")
    if not task.labels:
        raise KinetabError(NO_LABELS_MESSAGE)
    if config.kind == "states" and task.background:
        raise KinetabError(t"{background} is for gesture methods; {config.method} learns every label as a state")
    if config.kind == "states" and len(task.labels) < 2 and not task.settings.allows_single_label:
        dtw = Parameter("method", "dtw")
        raise KinetabError(t"the data has one class only, {task.labels[0]!r}; label a second one, or use {dtw}")


@dataclass
class ModelTrainer:
    """Trains layers that share a data set and sensors, and compiles them into a model."""

    dataset: DataSet
    sensors: tuple[Sensor, ...]
    seed: int
    provenance: Provenance
    step: Fraction | None = None  # in seconds; None lets a single layer choose it

    def quantise_dataset(self, dataset: DataSet) -> list[QuantisedRecording]:
        return [quantise_recording(recording, self.sensors) for recording in dataset.recordings]

    def create_task(self, config: MethodLayerConfig, recordings: Sequence[QuantisedRecording]) -> LayerTask[Any]:
        """Return a validated task. It omits other layers' spans, and labels that `recordings` lack, as a fold may."""
        layer_labels = set(config.annotated_labels)
        recordings = [
            replace(recording, spans=tuple(span for span in recording.spans if span.label in layer_labels))
            for recording in recordings
        ]
        present_labels = {span.label for recording in recordings for span in recording.spans}
        task = LayerTask(
            name=config.name,
            recordings=tuple(recordings),
            sensors=self.sensors,
            sensor_indices=config.get_sensor_indices(sensor.name for sensor in self.sensors),
            labels=tuple(label for label in config.labels if label in present_labels),
            background=tuple(label for label in config.background if label in present_labels),
            max_bytes=config.max_bytes,
            max_delay=float(config.max_delay) if config.max_delay else None,
            seed=self.seed,
            step=self.step,
            # Only the limit of a single layer covers the whole file. A method's default budget never does.
            provenance=self.provenance if self.step is None and config.max_bytes else None,
            settings=config.settings,
        )
        _validate_labels(task, config)
        return task

    def fit_layer(self, config: MethodLayerConfig, recordings: Sequence[QuantisedRecording]) -> Layer:
        task = self.create_task(config, recordings)
        layer = get_method(config.method).fit_layer(task)
        if task.max_bytes is not None and (image_bytes := task.compute_image_size(layer)) > task.max_bytes:
            raise task.create_size_error(image_bytes)
        return layer

    def compile_model(self, sensors: Sequence[Sensor], layers: Sequence[Layer]) -> Model:
        return Model(compile_image(sensors, layers, self.step, self.provenance))


def train(
    dataset: DatasetLike,
    method: str = DEFAULT_METHOD,
    *,
    background: Sequence[str] = (),
    max_bytes: int | None = None,
    max_delay: float | None = None,
    seed: int = 0,
    ignore: str | Collection[str] | None = None,
    **settings: Any,
) -> Model:
    """Learn a model of one layer from labelled recordings. The same data and seed give the same bytes.

    `background` names the labels that a gesture method must ignore. `max_bytes` limits the size of the image, and
    `max_delay` the seconds until a decision. `ignore` names the kinds of finding that do not stop training.
    Other keywords are settings of the method, such as `trainer="veb"`.
    """
    spec = get_method(method)
    limits = {"max_bytes": max_bytes, "max_delay": max_delay}
    options = validate_parameters(TrainingOptions, {**limits, "seed": seed})
    fields = {"name": spec.kind, "method": method, "settings": spec.parse_settings(settings), "background": background}
    config = validate_parameters(MethodLayerConfig, fields | limits)
    dataset = load_dataset(dataset)
    for label in config.background:
        require_known("background label", label, dataset.labels)
    labels = tuple(label for label in dataset.labels if label not in config.background)
    is_states = spec.kind == "states"
    dataset = check_dataset(dataset, [labels] if is_states else [], () if is_states else labels, ignore)
    sensors = fit_sensors(select_scaling_recordings(dataset, labels))
    provenance = create_provenance(dataset, config.describe_settings() | ({"seed": options.seed} if seed else {}))
    trainer = ModelTrainer(dataset, sensors, options.seed or 0, provenance)
    layer = trainer.fit_layer(config.model_copy(update={"labels": labels}), trainer.quantise_dataset(dataset))
    return trainer.compile_model(sensors, [layer])
