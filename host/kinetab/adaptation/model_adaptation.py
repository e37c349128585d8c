"""Adapts each layer of a model for which the wearer's data has labels."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from kinetab.adaptation.regression import adapt_by_regression
from kinetab.adaptation.templates import adapt_templates
from kinetab.adaptation.validation import LayerAdaptation
from kinetab.compile.image import compile_image
from kinetab.data.loading import DatasetLike, load_dataset
from kinetab.errors import KinetabError, prefix_errors
from kinetab.formatting import format_names
from kinetab.log import log_warning
from kinetab.model.model import Model
from kinetab.model.provenance import compute_dataset_hash
from kinetab.scoring.results import require_same_spelling
from kinetab.training.trainer import quantise_recording

_ADAPTERS = {"chain": adapt_by_regression, "spotter": adapt_by_regression, "dtw": adapt_templates}  # by decoder


@dataclass(frozen=True)
class AdaptationResult:
    model: Model  # the original if no layer gained
    layers: Mapping[str, LayerAdaptation]

    def lines(self) -> Iterator[str]:
        """Yield the outcome for each layer."""
        for name, outcome in self.layers.items():
            if outcome.is_changed:
                yield f"Layer {name}: adapted; validation error {outcome.error_before:.1%} -> {outcome.error_after:.1%}"
            else:
                yield f"Layer {name}: unchanged, since validation shows no gain (error {outcome.error_before:.1%})"


def adapt(model: Model, dataset: DatasetLike) -> AdaptationResult:
    """Fit `model` to a wearer's labelled recordings. The result's `model` has the same labels and a similar size.

    A few seconds of each state, or two takes of each gesture, are enough. Labels may be absent from `dataset`.
    """
    dataset = load_dataset(dataset)
    require_same_spelling(model, dataset)
    model_labels = [label for layer in model.layers for label in layer.labels]
    recordings = [quantise_recording(recording, model.sensors) for recording in dataset.recordings]
    outcomes = {}
    for layer in model.layers:
        if layer.kind != "rules" and set(layer.labels) & set(dataset.labels):
            with prefix_errors(f"layer {layer.name!r}"):
                if (adapt_layer := _ADAPTERS.get(layer.stages[-1].kind)) is None:
                    raise KinetabError("coupled layers cannot be adapted; train again with the wearer's recordings")
                outcomes[layer.name] = adapt_layer(model, layer, recordings)
    if not outcomes:
        raise KinetabError(f"the data set has none of the model's states or gestures: {format_names(model_labels)}")
    if unused := [label for label in dataset.labels if label not in model_labels]:
        log_warning(f"the model has no label {format_names(unused)}, so those spans are not used")
    if not any(outcome.is_changed for outcome in outcomes.values()):
        return AdaptationResult(model, outcomes)
    provenance = model.provenance
    if provenance:
        provenance = replace(provenance, settings={**provenance.settings, "adapted_to": compute_dataset_hash(dataset)})
    layers = [outcomes[layer.name].layer if layer.name in outcomes else layer for layer in model.layers]
    return AdaptationResult(Model(compile_image(model.sensors, layers, model.step, provenance)), outcomes)
