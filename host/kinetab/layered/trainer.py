"""Training of a model of several layers, from a data set and a configuration."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from copy import replace
from functools import cached_property

from kinetab.compile.image import compute_image_size
from kinetab.data.inspection.integrity import check_dataset
from kinetab.data.loading import DatasetLike, load_dataset
from kinetab.data.types import DataSet
from kinetab.errors import KinetabError, Parameter, prefix_errors
from kinetab.layered.config import ConfigLike, ModelConfig
from kinetab.layered.labels import resolve_layer_labels, select_labels
from kinetab.layered.reuse import (
    CACHE_KEY_DIGITS,
    CACHE_KEYS_SETTING,
    PreviousModel,
    compute_cache_key,
    compute_digest,
    renumber_sensors,
)
from kinetab.layered.rule_compiler import RuleLayerCompiler
from kinetab.layered.rule_features import RuleFeatureSet
from kinetab.layered.rule_learning import LowerLayerFold, learn_fluent
from kinetab.layered.rule_scope import RuleScope
from kinetab.layered.rule_syntax import LayerFluent, create_placeholder_fluent, parse_fluents
from kinetab.layered.sensors import plan_sensors
from kinetab.log import log_info
from kinetab.model.layers import Layer
from kinetab.model.model import Model
from kinetab.model.provenance import Provenance, compute_dataset_hash, create_provenance, encode_provenance
from kinetab.progress import show_progress
from kinetab.scoring.splits import split_dataset
from kinetab.training.layer_config import MethodLayerConfig, TrainingOptions
from kinetab.training.states.coupled_crf import fit_coupled_layers
from kinetab.training.task import QuantisedRecording
from kinetab.training.trainer import ModelTrainer
from kinetab.validation import validate_parameters

RESERVED_BYTES_PER_RULES_LAYER = 1500  # when `max_bytes` for the whole image is divided among the layers


def _format_as_key(parameter: Parameter) -> str:
    """Render a parameter of `train` as the corresponding key of a layer's table."""
    return str(parameter._replace(name="sensors") if parameter.name == "channels" else parameter)


@contextmanager
def _report_errors_at(location: str) -> Iterator[None]:
    """Prefix errors with `location`, and render their parameters as keys, which no interface may turn into options."""
    try:
        yield
    except KinetabError as error:
        raise KinetabError(f"{location}: {error.message.format(_format_as_key)}") from error


class LayeredTrainer(ModelTrainer):
    """Trains the layers of a configuration on shared sensors and a shared step."""

    def __init__(
        self, dataset: DataSet, config: ModelConfig, provenance: Provenance, previous_model: Model | None
    ) -> None:
        """Plan the sensors and validate the written rules, so that an error is reported before any training."""
        self.config = config
        self.fluents = {layer.name: parse_fluents(layer.source, layer.labels) for layer in config.rules_layers}
        sensors, step = plan_sensors(dataset, config)
        sensors = RuleFeatureSet(sensors, step).widen_sensors(self._iterate_written_operands())
        super().__init__(dataset, sensors, config.seed, provenance, step)
        self.previous = PreviousModel(previous_model, sensors) if previous_model else None
        self.cache_keys: list[str] = []  # of each result so far
        features = RuleFeatureSet(sensors, step)
        self.scopes = [
            RuleScope(layer, config.layers[: config.layers.index(layer)], features) for layer in config.rules_layers
        ]
        self._folds_by_count: dict[int, list[LowerLayerFold]] = {}
        for scope in self.scopes:
            scope.validate_named_conditions()
            written = self.fluents[scope.layer.name]
            unlearned = [create_placeholder_fluent(label) for label in scope.layer.labels[len(written) :]]
            labels_by_layer = {layer.name: layer.labels for layer in scope.lower_layers}
            RuleLayerCompiler(scope, labels_by_layer).compile_layer([*written, *unlearned])

    def _iterate_written_operands(self) -> Iterator[str]:
        for layer in self.config.rules_layers:
            yield from layer.conditions.values()
            rules = [rule for fluent in self.fluents[layer.name] for rule in fluent.rules]
            yield from (condition.operand.name for rule in rules for condition in rule.body)

    def fit_model(self) -> Model:
        layers: list[Layer] = []
        recordings = self.quantise_dataset(self.dataset)
        with show_progress("Training layers", len(self.config.layers)) as advance:
            for group in self.config.method_layer_groups:
                layers += self._reuse_or_fit_group(group, recordings)
                advance(len(group))
            for scope in self.scopes:
                with prefix_errors(scope.layer.key):
                    layers.append(self._fit_rules_layer(scope, layers))
                advance(1)
        layers = [
            replace(layer, notes={**layer.notes, "label_file": config.label_file}) if config.label_file else layer
            for layer, config in zip(layers, self.config.layers, strict=True)
        ]
        if self.cache_keys:
            settings = {**self.provenance.settings, CACHE_KEYS_SETTING: " ".join(self.cache_keys)}
            self.provenance = replace(self.provenance, settings=settings)
        used_indices = sorted({stage.sensor for layer in layers for stage in layer.stages if stage.sensor is not None})
        layers = [renumber_sensors(layer, {old: new for new, old in enumerate(used_indices)}) for layer in layers]
        return self.compile_model([self.sensors[index] for index in used_indices], layers)

    @cached_property
    def _common_digest(self) -> str:
        """A hash of the inputs that every layer depends on: all but the spans and the layer's own keys."""
        recordings = [
            (
                each.name,
                each.subject,
                [signal.start for signal in each.signals],
                compute_dataset_hash(DataSet((replace(each, spans=()),))),
            )
            for each in self.dataset.recordings
        ]
        return compute_digest(self.provenance.version, self.seed, self.step, self.sensors, recordings)

    def _compute_input_digest(self, labels: Collection[str], *other_inputs: object) -> str:
        spans = [recording.spans for recording in select_labels(self.dataset, labels).recordings]
        return compute_digest(self._common_digest, spans, other_inputs)

    def _reuse_or_fit_group(
        self, group: Sequence[MethodLayerConfig], recordings: Sequence[QuantisedRecording]
    ) -> list[Layer]:
        names = [config.name for config in group]
        digest = self._compute_input_digest({label for config in group for label in config.annotated_labels}, group)
        # The cache key does not cover the content of files that a setting names.
        reads_files = any(config.settings.paths for config in group)
        if self.previous and not reads_files and (layers := self.previous.find_layers(names, digest)):
            log_info(f"reusing the unchanged layer {' and '.join(names)}")
        else:
            layers = self._fit_group(group, recordings)
        self.cache_keys.append(compute_cache_key(digest, layers))
        return layers

    def _fit_group(self, group: Sequence[MethodLayerConfig], recordings: Sequence[QuantisedRecording]) -> list[Layer]:
        config, *partners = group
        with _report_errors_at(config.key):
            return (
                self._fit_coupled_pair(config, partners[0], recordings)
                if partners
                else [self.fit_layer(config, recordings)]
            )

    def _reuse_or_learn_fluent(self, scope: RuleScope, label: str, lower_layers: Sequence[Layer]) -> LayerFluent:
        config = scope.layer
        lower_inputs = self.cache_keys[: len(self.config.method_layer_groups)]
        lower_rules = [layer.notes.get("rules") for layer in lower_layers]
        # The layer's other labels matter only where they make the name of a lower label ambiguous.
        shadowed_labels = [
            name for lower in scope.lower_layers for name in lower.output_labels if name in config.labels
        ]
        inputs = (lower_inputs, lower_rules, shadowed_labels, config.describe_settings(), dict(config.conditions))
        digest = self._compute_input_digest([label], *inputs)
        if self.previous and (fluent := self.previous.find_fluent(config.name, label, digest)):
            log_info(f"reusing the learned rules of {label!r}")
        else:
            fluent = learn_fluent(scope, label, self._get_lower_layer_folds(scope), self.seed)
        self.cache_keys.append(compute_cache_key(digest, fluent))
        return fluent

    def _fit_coupled_pair(
        self, config: MethodLayerConfig, partner: MethodLayerConfig, recordings: Sequence[QuantisedRecording]
    ) -> list[Layer]:
        task = self.create_task(config, recordings)
        with prefix_errors(f"its partner {partner.name}"):
            partner_task = self.create_task(partner, recordings)
        return fit_coupled_layers(task, partner_task)

    def _fit_rules_layer(self, scope: RuleScope, lower_layers: Sequence[Layer]) -> Layer:
        config, fluents = scope.layer, self.fluents[scope.layer.name]
        for label in config.labels[len(fluents) :]:  # the labels with written rules come first
            fluents.append(self._reuse_or_learn_fluent(scope, label, lower_layers))
        layer = self._compile_rules(scope, lower_layers)
        image_bytes = compute_image_size(self.sensors, [layer], self.step)
        if config.max_bytes is not None and image_bytes > config.max_bytes:
            raise KinetabError(
                f"the rules require {image_bytes} bytes, but max_bytes={config.max_bytes}; "
                "raise max_bytes or lower max_literals"
            )
        return layer

    def _compile_rules(self, scope: RuleScope, lower_layers: Sequence[Layer]) -> Layer:
        compiler = RuleLayerCompiler(scope, {layer.name: layer.labels for layer in lower_layers})
        return compiler.compile_layer(self.fluents[scope.layer.name])

    def _get_lower_layer_folds(self, scope: RuleScope) -> list[LowerLayerFold]:
        """Return the layers below `scope` for each fold. Lower rules layers keep their rules and are not retrained."""
        if not scope.lower_layers or scope.layer.layers == ():
            return [LowerLayerFold([], self.quantise_dataset(self.dataset))]
        fold_count = scope.layer.folds
        if fold_count not in self._folds_by_count:
            self._folds_by_count[fold_count] = self._train_folds(fold_count)
        folds = self._folds_by_count[fold_count]
        for lower_scope in self.scopes[: self.scopes.index(scope)]:
            folds = [
                fold._replace(layers=[*fold.layers, self._compile_rules(lower_scope, fold.layers)]) for fold in folds
            ]
        return folds

    def _train_folds(self, fold_count: int) -> list[LowerLayerFold]:
        if not self.config.method_layers:
            return [LowerLayerFold([], self.quantise_dataset(self.dataset))]
        folds = []
        with prefix_errors(f"training the lower layers on {fold_count} folds, to learn rules from their output"):
            for training_set, held_out_set in split_dataset(self.dataset, fold_count).iterate_pairs():
                recordings = self.quantise_dataset(training_set)
                layers = [
                    layer for group in self.config.method_layer_groups for layer in self._fit_group(group, recordings)
                ]
                folds.append(LowerLayerFold(layers, self.quantise_dataset(held_out_set)))
        return folds


def _apply_limits(config: ModelConfig, options: TrainingOptions, reserved_bytes: int) -> ModelConfig:
    """Give `max_delay`, and an equal part of the unassigned bytes, to method layers that set no limit themselves."""
    max_bytes, max_delay = options.max_bytes, options.max_delay
    unlimited_layers = [layer for layer in config.method_layers if layer.max_bytes is None]
    assigned_bytes = reserved_bytes + sum(
        layer.max_bytes or RESERVED_BYTES_PER_RULES_LAYER for layer in config.layers if layer not in unlimited_layers
    )
    bytes_per_layer = max_bytes and max(1, (max_bytes - assigned_bytes) // max(1, len(unlimited_layers)))
    method_layers = [
        replace(layer, max_bytes=layer.max_bytes or bytes_per_layer, max_delay=layer.max_delay or max_delay)
        for layer in config.method_layers
    ]
    return replace(config, layers=(*method_layers, *config.rules_layers))


def train_layers(
    dataset: DatasetLike,
    config: ConfigLike,
    *,
    data_folder: str | os.PathLike[str] | None = None,
    max_bytes: int | None = None,
    max_delay: float | None = None,
    seed: int | None = None,
    reuse: Model | None = None,
    ignore: str | Collection[str] | None = None,
) -> Model:
    """Learn the model that a `kinetab.toml`, or a dictionary with the same keys, describes.

    Label files are searched for in `data_folder`, then in the configuration's directory. `max_bytes` limits the whole
    image, `max_delay` applies to layers that set none, and `seed` overrides the configuration's. `reuse` is an earlier
    result: its layers and learned rules are kept where their data and keys are unchanged, which gives the same model.
    """
    options = validate_parameters(TrainingOptions, {"max_bytes": max_bytes, "max_delay": max_delay, "seed": seed})
    if data_folder is None and isinstance(dataset, str | os.PathLike):
        data_folder = dataset
    dataset, config = resolve_layer_labels(load_dataset(dataset, require_labels=False), config, data_folder)
    if options.seed is not None:
        config = replace(config, seed=options.seed)
    limits = options.model_dump(exclude_none=True, exclude={"seed"})
    provenance = create_provenance(dataset, config.describe_settings() | limits)
    cache_key_bytes = len(CACHE_KEYS_SETTING) + CACHE_KEY_DIGITS * (1 + len(config.method_layers))
    config = _apply_limits(config, options, len(encode_provenance(provenance)) + cache_key_bytes)
    with prefix_errors(config.name):
        trainer = LayeredTrainer(dataset, config, provenance, reuse)
    state_layers = [layer.labels for layer in config.method_layers if layer.kind == "states"]
    gesture_labels = [label for layer in config.method_layers if layer.kind != "states" for label in layer.labels]
    trainer.dataset = check_dataset(dataset, state_layers, gesture_labels, ignore)
    with prefix_errors(config.name):
        model = trainer.fit_model()
    if options.max_bytes is not None and len(model.data) > options.max_bytes:
        limit = Parameter("max_bytes", options.max_bytes)
        raise KinetabError(
            t"the layers require {len(model.data)} bytes in total, but the limit is {limit}; "
            t"raise it, or lower the max_bytes key of a layer"
        )
    return model
