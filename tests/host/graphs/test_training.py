import numpy as np
import pycrfsuite
import pytest

from kinetab import KinetabError
from kinetab.graphs import TRAINERS, Edges, Graph, Nodes, chain, coupled_chains, fit, select_lags
from tools.bench.synthetic.chains import LABEL_PAIRS, sample_markov_labels, sample_mixed_lag_labels, sample_observations


def sample_chain(seed, stay_probability=0.95, lag=1, length=1500):
    rng = np.random.default_rng(seed)
    return sample_observations(rng, sample_markov_labels(rng, length, stay_probability, lag))


def compute_accuracy(field, graph, kind="state", **options):
    return np.mean(field.predict(graph, **options)[kind] == graph.nodes[kind].labels)


def sample_coupled_chains(seed):
    """Four activities and three contexts. Only a discrete column, often missing, indicates the context."""
    rng = np.random.default_rng(seed)
    activity, context = LABEL_PAIRS[sample_markov_labels(rng, 1000, 0.9, class_count=5)].T
    codes = np.array([70.0, -3.0, 12.0])[np.where(rng.random(1000) < 0.4, context, rng.integers(3, size=1000))]
    codes[rng.random(1000) < 0.3] = np.nan
    return {"activity": sample_observations(rng, activity, 2), "context": Nodes(codes, context, discrete=[0])}


@pytest.mark.parametrize("trainer", TRAINERS)
def test_every_trainer_gains_from_coupling_chains_with_different_labels(trainer):
    train, test = sample_coupled_chains(0), sample_coupled_chains(1)
    coupled_accuracy = compute_accuracy(fit(coupled_chains(train), trainer, rounds=30), coupled_chains(test), "context")
    separate_accuracy = compute_accuracy(fit(chain(train["context"]), trainer, rounds=30), chain(test["context"]))
    assert coupled_accuracy > max(0.8, separate_accuracy + 0.05)


@pytest.mark.parametrize("trainer", TRAINERS)
def test_unlabelled_nodes_are_ignored_and_prediction_does_not_read_labels(trainer):
    nodes, test = sample_chain(0), sample_chain(1)
    field = fit(chain(Nodes(nodes.values, np.where(np.arange(1500) // 100 % 2, -1, nodes.labels))), trainer, rounds=20)
    assert compute_accuracy(field, chain(test)) > 0.78
    assert np.array_equal(field.marginals(chain(test))["state"], field.marginals(chain(Nodes(test.values)))["state"])


def test_veb_denoises_a_grid_with_either_decoder():
    def sample_image(seed):
        rng, indices = np.random.default_rng(seed), np.arange(900).reshape(30, 30)
        labels = rng.integers(2, size=(5, 5)).repeat(6, 0).repeat(6, 1).ravel()
        across, down = (np.column_stack([each[:, :-1].ravel(), each[:, 1:].ravel()]) for each in (indices, indices.T))
        edges = {"across": Edges("pixel", "pixel", across), "down": Edges("pixel", "pixel", down)}
        return Graph({"pixel": Nodes(labels + rng.normal(0, 0.8, 900), labels)}, edges)

    field, test = fit(sample_image(0)), sample_image(1)
    assert compute_accuracy(fit(Graph(sample_image(0).nodes)), test, "pixel") < 0.76
    assert min(compute_accuracy(field, test, "pixel", decoder=name) for name in ("marginals", "max-product")) > 0.85


def test_veb_selects_the_informative_columns_first_and_is_deterministic():
    first, second = (fit(chain(sample_chain(0)), rounds=12) for _ in range(2))
    assert first.scorers["state"].columns == [0, 1, 2]
    assert np.array_equal(first.tables["state lag 1"], second.tables["state lag 1"])


def test_maximum_likelihood_agrees_with_crfsuite(tmp_path):
    nodes = sample_chain(0, 0.8, length=400)
    values = (nodes.values - nodes.values.mean(axis=0)) / nodes.values.std(axis=0)
    items = [{"bias": 1.0, **{str(index): value for index, value in enumerate(row)}} for row in values]
    options = {"c2": 0.5, "feature.possible_states": 1, "feature.possible_transitions": 1, "feature.minfreq": -1e9}
    trainer = pycrfsuite.Trainer("lbfgs", {**options, "delta": 1e-9}, verbose=False)
    for part in (slice(150), slice(150, 400)):
        trainer.append(items[part], [*map(str, nodes.labels[part])])
    trainer.train(str(tmp_path / "model"))
    tagger = pycrfsuite.Tagger()
    with tagger.open(str(tmp_path / "model")):
        path = [*map(int, tagger.tag(items))]
        expected = [[tagger.marginal(label, index) for label in "012"] for index in range(400)]
    field = fit(chain(nodes, [150, 250]), "ml", variance=1.0)
    np.testing.assert_allclose(field.marginals(chain(nodes))["state"], expected, atol=2e-3)
    assert field.predict(chain(nodes), "max-product")["state"].tolist() == path


@pytest.mark.parametrize("lag", [1, 2, 5])
@pytest.mark.parametrize("stay_probability", [0.7, 0.9])
def test_select_lags_finds_the_order_of_a_chain(lag, stay_probability):
    assert select_lags(sample_chain(0, stay_probability, lag, 3000), 6) == [lag]


def test_select_lags_finds_two_true_lags_and_none_in_independent_labels():
    rng = np.random.default_rng(0)
    assert select_lags(sample_observations(rng, sample_mixed_lag_labels(rng, 3000, (1, 4))), 6) == [1, 4]
    assert select_lags(sample_chain(0, 1 / 3), 6) == []


@pytest.mark.parametrize("trainer", TRAINERS)
def test_uninformative_columns_give_the_most_frequent_label(trainer):
    values = np.tile([np.nan, 0.1, np.nan], (40, 1))
    graph = Graph({"node": Nodes(values, np.arange(40) % 4 > 0, discrete=[2])})
    assert fit(graph, trainer, rounds=3).predict(graph)["node"].all()


def test_a_discrete_value_that_was_never_seen_counts_as_missing():
    field = fit(Graph({"node": Nodes([5, 9, 9] * 20, [0, 1, 1] * 20, discrete=[0])}))
    five, seven, missing = field.marginals(Graph({"node": Nodes([5, 7, np.nan])}))["node"]
    assert five[0] > 0.9
    assert seven == pytest.approx(missing)


FOUR_NODES = Nodes([0, 1, 2, 3], [0, 0, 1, 1])


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: Nodes([["a"]]), "array of numbers"),
        (lambda: Nodes([]), "one row per node"),
        (lambda: Nodes([np.inf]), "use NaN"),
        (lambda: Nodes([1, 2], [0]), "one entry per node"),
        (lambda: Nodes([1, 2], [0, 0.5]), "must be integers"),
        (lambda: Nodes([1, 2], [0, 256]), "from 0 to 255"),
        (lambda: Nodes([1, 2], discrete=[1]), "columns from 0 to 0"),
        (lambda: Edges("a", "a", [(1, 1)]), "to itself"),
        (lambda: Edges("a", "a", [0, 1, 2]), "two columns"),
        (lambda: Graph({"node": FOUR_NODES}, {"e": Edges("node", "nod", [(0, 1)])}), "did you mean 'node'"),
        (lambda: Graph({"node": FOUR_NODES}, {"e": Edges("node", "node", [(0, 4)])}), "rows 0 to 3"),
        (lambda: chain(FOUR_NODES, [3, 3]), "adds up to the 4 rows"),
        (lambda: chain(FOUR_NODES, lags=[0]), "at least 1"),
        (lambda: coupled_chains({"a": FOUR_NODES, "b": Nodes([1])}), "same number of rows"),
        (lambda: fit(chain(FOUR_NODES), "vbe"), "did you mean 'veb'"),
        (lambda: fit(chain(FOUR_NODES), rounds=0), "rounds must be"),
        (lambda: fit(chain(FOUR_NODES), "ml", variance=0), "above zero"),
        (lambda: fit(chain(Nodes([1, 2]))), "two different labels"),
        (lambda: fit(chain(Nodes(range(300), np.arange(300) % 2, [0]))), "over 256 values"),
        (lambda: fit(chain(FOUR_NODES), "ml").predict(chain(FOUR_NODES, lags=[2])), "requires edges 'state lag 1'"),
        (lambda: fit(chain(FOUR_NODES)).predict(chain(Nodes([[1, 2]]))), "trained on 1 columns"),
        (lambda: fit(chain(FOUR_NODES)).predict(Graph({"other": FOUR_NODES})), "kinds"),
        (lambda: fit(chain(FOUR_NODES), "brf").predict(chain(FOUR_NODES), "max-product"), "no joint distribution"),
        (lambda: select_lags(FOUR_NODES, 4), "from 1 to 3"),
    ],
)
def test_invalid_input_raises_with_its_cause(invalid_call, message):
    with pytest.raises(KinetabError, match=message):
        invalid_call()
