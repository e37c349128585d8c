"""The VEB poster's two experiments on synthetic chains, and coupled layers against separate ones."""

import io
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from kinetab import DataSet, evaluate, train_layers
from kinetab.atomic_write import write_atomically
from kinetab.graphs import TRAINERS, Field, Nodes, RandomField, chain, fit, select_lags
from kinetab.graphs.graph import format_lag_name
from kinetab.learn.crf.factor_graph import softmax
from tools.bench import ROOT, Figures
from tools.bench.datasets.extrasensory import cross_validate_contexts, load_contexts
from tools.bench.synthetic.chains import (
    CLASS_COUNT,
    MEAN_SHIFT,
    build_coupled_config,
    build_transition_matrix,
    generate_coupled_recording,
    sample_markov_labels,
    sample_mixed_lag_labels,
    sample_observations,
)

SEEDS = range(100, 103)
TRAINING_NODES, TEST_NODES = 3000, 9000
STAY_PROBABILITIES = (0.34, 0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 0.995)
ORDERS, LAGS, ORDER_STAY_PROBABILITY = range(1, 6), range(1, 7), 0.8
ORDER_TRAINERS = ("veb", "ml", "mpl", "brf")
TRUE_MODEL = "true model"
VARIANTS: dict[str, tuple[bool, dict[str, str]]] = {
    "separate_boost": (False, {}),
    "separate_veb": (False, {"trainer": "veb"}),
    "coupled": (True, {}),
}

Curves = Mapping[str, NDArray[np.float64]]  # accuracies by trainer, indexed [setting, seed]


def _sample_chains(seed: int, stay_probability: float, lag: int) -> list[Nodes]:
    rng = np.random.default_rng([seed, lag])
    return [
        sample_observations(rng, sample_markov_labels(rng, length, stay_probability, lag))
        for length in (TRAINING_NODES, TEST_NODES)
    ]


def _compute_accuracies(
    test: Nodes, stay_probability: float, lag: int, fields: Mapping[str, Field]
) -> dict[str, float]:
    graph = chain(test, lags=[lag]).build_factor_graph({"state": CLASS_COUNT}, [format_lag_name("state", lag)])
    local = graph.join_kinds([softmax(MEAN_SHIFT * test.values[:, :CLASS_COUNT])])
    predictions = {
        TRUE_MODEL: graph.propagate(local, [np.log(build_transition_matrix(stay_probability))]).marginals.argmax(axis=1)
    }
    predictions |= {name: field.predict(chain(test, lags=LAGS))["state"] for name, field in fields.items()}
    return {name: float(np.mean(values == test.labels)) for name, values in predictions.items()}


def _collect_curves(runs: Sequence[Mapping[str, float]]) -> Curves:
    return {name: np.reshape([run[name] for run in runs], (-1, len(SEEDS))) for name in runs[0]}


def _plot_curves(axes: Axes, curves: Curves, settings: Iterable[float], label: str) -> None:
    for name, values in curves.items():
        colour = "black" if name == TRUE_MODEL else f"C{TRAINERS.index(name)}"
        positions = np.arange(len(values))
        axes.plot(
            positions, values.mean(axis=1), ":" if name == TRUE_MODEL else "o-", color=colour, label=name, markersize=3
        )
    axes.set_xticks(positions, [f"{each:g}" for each in settings])
    axes.set(xlabel=label, ylabel="accuracy")
    axes.grid(alpha=0.3)


def _save_figure(figure: Figure, name: str) -> None:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=80, metadata={"Software": None})
    (ROOT / "build" / "bench").mkdir(parents=True, exist_ok=True)
    write_atomically(ROOT / "build" / "bench" / name, buffer.getvalue())


def measure_coupling_strength() -> Figures:
    runs = []
    for stay_probability in STAY_PROBABILITIES:
        for seed in SEEDS:
            train, test = _sample_chains(seed, stay_probability, 1)
            runs.append(
                _compute_accuracies(test, stay_probability, 1, {name: fit(chain(train), name) for name in TRAINERS})
            )
    curves, figure = _collect_curves(runs), Figure(figsize=(10, 3.8), layout="constrained")
    accuracy_axes, gap_axes = figure.subplots(1, 2)
    _plot_curves(accuracy_axes, curves, STAY_PROBABILITIES, "probability that a label stays")
    _plot_curves(
        gap_axes,
        {name: values - curves[TRUE_MODEL] for name, values in curves.items()},
        STAY_PROBABILITIES,
        "probability that a label stays",
    )
    gap_axes.set_ylabel("accuracy minus the true model's")
    accuracy_axes.legend()
    figure.suptitle("Strength of the pairwise link (synthetic)")
    _save_figure(figure, "veb_strength.png")
    return {
        f"stay_{probability}_{name}": values[index].mean()
        for index, probability in enumerate(STAY_PROBABILITIES)
        for name, values in curves.items()
    }


def measure_order_accuracy() -> Figures:
    runs, table_norms = [], {name: np.zeros((len(ORDERS), len(LAGS))) for name in ORDER_TRAINERS[:3]}
    for lag in ORDERS:
        for seed in SEEDS:
            train, test = _sample_chains(seed, ORDER_STAY_PROBABILITY, lag)
            fields = {name: fit(chain(train, lags=LAGS), name) for name in ORDER_TRAINERS}
            runs.append(_compute_accuracies(test, ORDER_STAY_PROBABILITY, lag, fields))
            for name, field in fields.items():
                for index, candidate_lag in enumerate(LAGS):
                    if (
                        isinstance(field, RandomField)
                        and (table := field.tables.get(format_lag_name("state", candidate_lag))) is not None
                    ):
                        interaction = table - table.mean(axis=0) - table.mean(axis=1, keepdims=True) + table.mean()
                        table_norms[name][lag - 1, index] += np.linalg.norm(interaction) / len(SEEDS)
    curves, figure = _collect_curves(runs), Figure(figsize=(12, 3.4), layout="constrained")
    first, *others = figure.subplots(1, 4, width_ratios=[1.4, 1, 1, 1])
    _plot_curves(first, curves, ORDERS, "true order")
    figure.legend(loc="outside left center")
    for axes, (name, table) in zip(others, table_norms.items(), strict=True):
        axes.imshow(table, "Blues", vmin=0, vmax=6, compute_data_scale=(0.5, len(LAGS) + 0.5, len(ORDERS) + 0.5, 0.5))
        axes.set(title=f"{name}: size of each table", xlabel="lag", ylabel="true order", xticks=LAGS)
        for (row, column), size in np.ndenumerate(table):
            axes.text(column + 1, row + 1, f"{size:.1f}" if size else "", ha="center", va="center")
    figure.suptitle("Order selection (synthetic)")
    _save_figure(figure, "veb_order.png")
    return {f"order_accuracy_{name}": values.mean() for name, values in curves.items()}


def measure_lag_selection() -> Figures:
    figures: Figures = {}
    for stay_probability in (0.5, 0.8, 0.95):
        is_exact = [
            select_lags(_sample_chains(seed, stay_probability, lag)[0], LAGS[-1]) == [lag]
            for lag in ORDERS
            for seed in SEEDS
        ]
        figures[f"exact_lag_at_stay_{stay_probability}"] = f"{sum(is_exact)} of {len(is_exact)}"
    pairs = [(lags, np.random.default_rng(seed)) for lags in ([1, 2], [1, 4], [2, 5]) for seed in SEEDS]
    is_exact = [
        select_lags(sample_observations(rng, sample_mixed_lag_labels(rng, TRAINING_NODES, lags)), LAGS[-1]) == lags
        for lags, rng in pairs
    ]
    return figures | {"exact_two_lags": f"{sum(is_exact)} of {len(is_exact)}"}


def measure_synthetic_coupling() -> Figures:
    train, test = (DataSet(tuple(map(generate_coupled_recording, range(first, first + 6)))) for first in (100, 200))
    figures: Figures = {}
    for name, (coupled, options) in VARIANTS.items():
        model = train_layers(train, build_coupled_config(coupled, **options))
        scores = evaluate(model, test, clips=False)
        figures |= {f"synthetic_{name}_{layer}": values["accuracy"] for layer, values in scores.items()}
        figures[f"synthetic_{name}_bytes"] = len(model.data)
    return figures


def measure_extrasensory_coupling() -> Figures:
    dataset = load_contexts()
    return {
        f"extrasensory_{name}_{layer}_{score}": values[score]
        for name, (coupled, options) in VARIANTS.items()
        for layer, values in cross_validate_contexts(dataset, coupled, **options).items()
        for score in ("accuracy", "macro_f1")
    }


def measure() -> Figures:
    return (
        measure_coupling_strength()
        | measure_order_accuracy()
        | measure_lag_selection()
        | measure_synthetic_coupling()
        | measure_extrasensory_coupling()
    )
