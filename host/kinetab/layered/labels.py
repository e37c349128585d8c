"""Assignment of labels to layers, and reading of the layers' label files."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from copy import replace
from pathlib import Path

from kinetab.data.annotations import apply_annotations
from kinetab.data.options import ReadOptions
from kinetab.data.paths import resolve_input_path, strip_format_suffix
from kinetab.data.readers.label_files import RawAnnotation, read_annotations
from kinetab.data.types import DataSet
from kinetab.errors import KinetabError, prefix_errors, require_known
from kinetab.log import log_warning
from kinetab.model.model import Model
lazy from kinetab.layered.config import ConfigLike, ModelConfig, RulesLayerConfig, read_config
lazy from kinetab.layered.rule_syntax import HAPPENS_AT, parse_fluents
lazy from kinetab.training.layer_config import LayerConfig, MethodLayerConfig

type PathLike = str | os.PathLike[str]


def select_labels(dataset: DataSet, labels: Collection[str]) -> DataSet:
    """Return `dataset` with only the spans of `labels`."""
    return DataSet(
        tuple(
            replace(recording, spans=tuple(span for span in recording.spans if span.label in labels))
            for recording in dataset.recordings
        )
    )


def _merge_spans(datasets: Sequence[DataSet], label_files: Iterable[object]) -> DataSet:
    """Combine data sets that have the same recordings and different spans. The layers' `label_files` are in use."""
    used_names = {Path(each).name for each in label_files if isinstance(each, str)}
    recordings = []
    for versions in zip(*(dataset.recordings for dataset in datasets), strict=True):
        spans = sorted((span for recording in versions for span in recording.spans), key=lambda span: span.start)
        findings = dict.fromkeys(finding for recording in versions for finding in recording.findings)
        kept = tuple(each for each in findings if each.kind != "unused_labels" or each.recordings[0] not in used_names)
        recordings.append(replace(versions[0], spans=tuple(spans), findings=kept))
    return DataSet(tuple(recordings))


def _resolve_label_path(label_file: str, dataset_directory: PathLike) -> Path:
    """Return the path of `label_file` in a data set's directory, whose name replaces `{dataset}`."""
    directory = Path(dataset_directory)
    return directory / label_file.replace("{dataset}", directory.resolve().name)


def _apply_label_file(dataset: DataSet, path: Path) -> DataSet:
    """Return `dataset` with the spans in the file `path` instead of its own."""
    recording_names = [recording.name for recording in dataset.recordings]
    annotations: dict[str, list[RawAnnotation]] = defaultdict(list)
    for annotation in read_annotations(resolve_input_path(path), ReadOptions()):
        if annotation.recording is None and len(recording_names) > 1:
            raise KinetabError(f"{path} does not say which recording it labels; add a recording column")
        name = annotation.recording or recording_names[0]
        annotations[name if name in recording_names else strip_format_suffix(name)].append(annotation)
    if unknown_names := sorted(annotations.keys() - recording_names):
        if len(unknown_names) == len(annotations):
            require_known(f"recording in {path}", unknown_names[0], recording_names)
        log_warning(f"{path} labels recordings that are not in the data set, such as {unknown_names[0]}")
    return DataSet(tuple(apply_annotations(each, annotations[each.name], 1.0) for each in dataset.recordings))


def _find_label_file(label_file: str, config: ModelConfig, dataset_directory: PathLike | None) -> Path:
    paths = [config.directory / label_file]
    if dataset_directory is not None:
        paths.insert(0, _resolve_label_path(label_file, dataset_directory))
    for path in paths:
        if path.is_file():
            return path
    raise KinetabError(f"there is no file {' or '.join(dict.fromkeys(map(str, paths)))}")


def _resolve_declared_labels(layer: LayerConfig, available_labels: Sequence[str]) -> LayerConfig:
    """Return `layer` with the labels that it declares: the heads of its written rules first, then its `labels` key."""
    written_labels = []
    if isinstance(layer, RulesLayerConfig):
        fluents = parse_fluents(layer.source, [*available_labels, *layer.labels])
        written_labels = [fluent.label for fluent in fluents]
        instantaneous_labels = tuple(fluent.label for fluent in fluents if fluent.head_predicate == HAPPENS_AT)
        layer = replace(layer, instantaneous_labels=instantaneous_labels)
        if not (written_labels or layer.labels or layer.label_file):
            raise KinetabError(f"{layer.key}: give it rules, or labels to learn rules for")
    background = layer.background if isinstance(layer, MethodLayerConfig) else ()
    for key, labels in (("labels", layer.labels), ("background", background)):
        with prefix_errors(f"{layer.key}.{key}"):
            for label in labels:
                require_known("label", label, [*available_labels, *written_labels])
    return replace(layer, labels=tuple(dict.fromkeys([*written_labels, *layer.labels])))


def _assign_labels(config: ModelConfig, datasets_by_file: dict[str | None, DataSet]) -> list[LayerConfig]:
    """Return the layers with their labels. A layer that declares none gets those of its file that no layer declares."""
    layers = [_resolve_declared_labels(layer, datasets_by_file[layer.label_file].labels) for layer in config.layers]
    declared = {(layer.label_file, label) for layer in layers for label in layer.annotated_labels}
    for index, layer in enumerate(layers):
        if not layer.labels:
            file_labels = datasets_by_file[layer.label_file].labels
            remaining_labels = tuple(label for label in file_labels if (layer.label_file, label) not in declared)
            if not file_labels:
                raise KinetabError(
                    f"{layer.key}: there are no labels to learn; list them in labels.csv or a label_file"
                )
            if not remaining_labels:
                raise KinetabError(f"{layer.key}.labels: other layers declare every label; list this layer's labels")
            layers[index] = replace(layer, labels=remaining_labels)
    return layers


def resolve_layer_labels(
    dataset: DataSet, config: ConfigLike, data_folder: PathLike | None = None
) -> tuple[DataSet, ModelConfig]:
    """Return `dataset` with the spans of every layer and no others, and `config` with every layer's labels listed.

    Label files are searched for in `data_folder`, then in the configuration's directory.
    """
    config = read_config(config)
    if config.labels_resolved:
        return dataset, config
    datasets_by_file: dict[str | None, DataSet] = {None: dataset}  # None stands for the data set's own labels
    files_by_label: dict[str, str | None] = {}
    with prefix_errors(config.name):
        for layer in config.layers:
            if layer.label_file is not None and layer.label_file not in datasets_by_file:
                with prefix_errors(f"{layer.key}.label_file"):
                    path = _find_label_file(layer.label_file, config, data_folder)
                    datasets_by_file[layer.label_file] = _apply_label_file(dataset, path)
        layers = _assign_labels(config, datasets_by_file)
        for layer in layers:
            for label in layer.annotated_labels:
                if files_by_label.setdefault(label, layer.label_file) != layer.label_file:
                    raise KinetabError(f"{layer.key}: another layer reads '{label}' from another file; rename one")
    datasets = [
        select_labels(file_dataset, [label for label, source in files_by_label.items() if source == label_file])
        for label_file, file_dataset in datasets_by_file.items()
    ]
    return _merge_spans(datasets, datasets_by_file), replace(config, layers=tuple(layers), labels_resolved=True)


def add_model_label_files(dataset: DataSet, model: Model, dataset_directory: PathLike) -> DataSet:
    """Return `dataset` with the spans of the label files that the layers of `model` name, for scoring."""
    datasets = [dataset]
    for layer in model.layers:
        missing_labels = set(layer.labels) - {label for each in datasets for label in each.labels}
        if missing_labels and isinstance(label_file := layer.notes.get("label_file"), str):
            path = _resolve_label_path(label_file, dataset_directory)
            if path.is_file():
                datasets.append(select_labels(_apply_label_file(dataset, path), missing_labels))
            else:
                log_warning(f"the label file of layer {layer.name}, {path}, does not exist")
    return _merge_spans(datasets, (layer.notes.get("label_file") for layer in model.layers))
