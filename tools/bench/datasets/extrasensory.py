"""The ExtraSensory activities with three mutually exclusive contexts, for coupled and separate layers."""

from dataclasses import replace
from functools import partial
from typing import Any

from kinetab import DataSet, cross_validate, load_dataset, train_layers
from kinetab.layered import resolve_layer_labels
from tools.bench import DATA

FOLD_COUNT = 4
VEHICLES = ("drive_i_m_the_driver", "drive_i_m_a_passenger", "on_a_bus", "in_a_car")
CONTEXT_BY_LABEL = {"indoors": "indoors", "outside": "outdoors", **dict.fromkeys(VEHICLES, "vehicle")}


def load_contexts() -> DataSet:
    directory = DATA / "extrasensory" / "train"
    layers = {"activity": {}, "context": {"labels": [*CONTEXT_BY_LABEL], "label_file": "../context_labels_train.csv"}}
    dataset, _ = resolve_layer_labels(load_dataset(directory), {"layers": layers}, directory)
    return DataSet(
        tuple(
            replace(
                recording,
                spans=tuple(
                    replace(span, label=CONTEXT_BY_LABEL.get(span.label, span.label)) for span in recording.spans
                ),
            )
            for recording in dataset.recordings
        )
    )


def cross_validate_contexts(dataset: DataSet, coupled: bool, **options: object) -> dict[str, Any]:
    """Return each layer's scores on held-out subjects."""
    context = {
        "labels": sorted({*CONTEXT_BY_LABEL.values()}),
        **options,
        **({"coupled_with": "activity"} if coupled else {}),
    }
    dataset, config = resolve_layer_labels(dataset, {"layers": {"activity": options, "context": context}})
    return dict(cross_validate(dataset, partial(train_layers, config=config), folds=FOLD_COUNT, jobs=1)["layers"])
