"""The scikit-learn estimators: their conformance, and the forms of input that they accept."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hmmlearn.hmm import GaussianHMM
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import estimator_checks_generator

import kinetab
from kinetab import KinetabError, ModelClassifier
from kinetab.learn.dtw import DTWClassifier
from kinetab.learn.hmm import HMM, Chain, Discrete, from_hmmlearn
from kinetab.learn.hmm.classifier import HMMClassifier

AXES = ["ax", "ay", "az"]
# The columns of a 2-D X are time steps, so their number may change between fit and predict.
FIXED_WIDTH_CHECKS = {"check_n_features_in", "check_n_features_in_after_fitting"}


def generate_clips(count=12, seed=0):
    """Synthetic: one period of a sine on axis 0 or 1, between rests, in clips of unequal length."""
    rng = np.random.default_rng(seed)
    clips = []
    for index in range(count):
        clip = rng.normal([0, 0, 1], 0.02, (70 + index, 3))
        clip[10:60, index % 2] += np.sin(np.linspace(0, 2 * np.pi, 50))
        clips.append(clip)
    return clips, np.array(["left", "up"] * (count // 2))


def pad_clips(clips):
    padded = np.full((len(clips), max(map(len, clips)), 3), np.nan)
    for row, clip in zip(padded, clips, strict=True):
        row[: len(clip)] = clip
    return padded


def mask_clips(clips):
    padded = pad_clips(clips)
    return np.ma.masked_array(np.nan_to_num(padded, nan=99), np.isnan(padded))


def generate_stream(subject_count=4):
    """Synthetic: 8 s of slow and 8 s of fast oscillation per subject, with integer labels."""
    time = np.arange(800 * subject_count) / 50
    labels = (time // 8 % 2).astype(int) * 7
    values = np.random.default_rng(0).normal([0, 0, 1], 0.02, (len(time), 3))
    values[:, 0] += np.where(labels, 0.8 * np.sin(20 * time), 0.3 * np.sin(5 * time))
    return pd.DataFrame(values, columns=AXES), labels, (time // 16).astype(int)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [DTWClassifier(), HMMClassifier(n_states=2, n_iter=2), ModelClassifier(rate=1, max_bytes=800)],
    ids=lambda estimator: type(estimator).__name__,
)
def test_estimator_passes_the_scikit_learn_checks_that_apply_to_sequences(estimator):
    passed_count = 0
    for instance, check in estimator_checks_generator(estimator):
        name = getattr(check, "func", check).__name__
        if name == "check_classifiers_train":  # it checks the accuracy first, and a fixed width second
            with pytest.raises(AssertionError, match="number of features in predict is different"):
                check(instance)
        elif name not in {*FIXED_WIDTH_CHECKS, "check_array_api_input"}:
            check(instance)
            passed_count += 1
    assert passed_count >= 45


@pytest.mark.parametrize("create_classifier", [DTWClassifier, lambda: HMMClassifier(n_states=4)])
@pytest.mark.parametrize("convert", [pad_clips, mask_clips])
def test_padding_does_not_change_probabilities(create_classifier, convert):
    (clips, labels), (queries, _) = generate_clips(), generate_clips(4, seed=1)
    expected = create_classifier().fit(clips, labels).predict_proba(queries)
    np.testing.assert_array_equal(
        create_classifier().fit(convert(clips), labels).predict_proba(convert(queries)), expected
    )


@pytest.mark.parametrize(
    "create_frame", [lambda clip: pd.DataFrame(clip, columns=AXES), lambda clip: pl.DataFrame(clip, AXES, orient="row")]
)
@pytest.mark.parametrize("classifier", [DTWClassifier(), ModelClassifier("dtw", rate=50, settings={"templates": 1})])
def test_frame_columns_are_matched_by_name(create_frame, classifier):
    clips, labels = generate_clips(4)
    classifier.fit(list(map(create_frame, clips)), labels)
    assert classifier.predict([create_frame(clip)[["ay", "az", "ax"]] for clip in clips]).tolist() == labels.tolist()
    with pytest.raises(KinetabError, match="az"):
        classifier.predict([create_frame(clips[0])[["ax", "ay"]]])


def test_rows_of_a_numbered_frame_are_sequences():
    table, labels = pd.DataFrame([[0, 1, 2], [0, 2, 3], [2, 1, 0], [3, 2, 0]]), ["up", "up", "down", "down"]
    assert DTWClassifier().fit(table, labels).predict(table).tolist() == labels


@pytest.mark.parametrize("method", ["crf", "hmm", "dtw", "gesture-hmm"])
def test_every_method_classifies_padded_clips_with_its_image(method):
    (clips, labels), (queries, expected) = generate_clips(6), generate_clips(6, seed=1)
    classifier = ModelClassifier(method, rate=50, channels=AXES, max_bytes=3000).fit(pad_clips(clips), labels)
    assert classifier.score(mask_clips(queries), expected) == 1
    assert classifier.model_.layers[0].notes["method"] == method


def test_grid_search_tunes_a_method_setting_on_a_stream_by_subject():
    frame, labels, subjects = generate_stream()
    pipeline = make_pipeline(FunctionTransformer(), ModelClassifier(rate=50, max_bytes=1000))
    search = GridSearchCV(pipeline, {"modelclassifier__settings__trainer": ["veb"]}, cv=GroupKFold(2))
    search.fit(frame, labels, groups=subjects, modelclassifier__groups=subjects)
    assert search.best_score_ > 0.85
    model = search.best_estimator_[-1].model_
    assert model.layers[0].notes["trainer"] == "veb"
    predicted = search.predict(frame)
    events = list(kinetab.run(model, frame, rate=50))
    assert [str(predicted[round((event.start + event.end) * 25)]) for event in events] == [e.label for e in events]


def test_label_arrays_give_predictions_per_sample():
    frame, labels, _ = generate_stream(2)
    sequences, label_arrays = [frame.to_numpy()[:700], frame.to_numpy()[700:]], [labels[:700], labels[700:]]
    classifier = ModelClassifier(rate=50, channels="ax,ay,az", max_bytes=1000).fit(sequences, label_arrays)
    assert list(map(len, classifier.predict(sequences))) == [700, 900]
    assert classifier.score(sequences, label_arrays) > 0.85


@pytest.mark.parametrize(
    ("arguments", "parameter"),
    [(("data", ["a"]), "X"), (([[1, 2], [3, 4]], ["a"]), "y"), (([[1, 2], [3, 4]], ["a", "b"], [1]), "groups")],
)
def test_invalid_input_names_the_parameter(arguments, parameter):
    with pytest.raises(KinetabError) as caught:
        ModelClassifier(rate=1).fit(*arguments)
    assert caught.value.parameter == parameter


@pytest.mark.parametrize("covariance_type", ["diag", "spherical", "full", "tied"])
def test_assigned_hmmlearn_parameters_are_imported(covariance_type):
    reference = GaussianHMM(2, covariance_type)
    reference.startprob_, reference.transmat_ = np.array([0.5, 0.5]), np.array([[0.8, 0.2], [0.3, 0.7]])
    reference.means_ = np.array([[1.0, 0, 2], [3, 1, 0]])
    covariances = {"diag": [[2, 1, 3], [1.5, 1, 1]], "spherical": [2, 1.5], "tied": np.eye(3) + 0.5}
    reference.covars_ = np.array(covariances.get(covariance_type, [np.eye(3) + 0.5, np.eye(3) * 2]))
    imported, frames = from_hmmlearn(reference), np.random.default_rng(0).normal(1, 2, (20, 3))
    assert imported.log_likelihood(frames) == pytest.approx(reference.score(frames))


@pytest.mark.parametrize("unseen_symbol", [2, 7])
def test_unseen_symbol_is_marginalised(unseen_symbol):
    model = HMM(Chain([0.6, 0.4], [[0.8, 0.2], [0.3, 0.7]]), Discrete([[0.9, 0.1, 0], [0.2, 0.8, 0]]))
    expected = np.logaddexp(model.log_likelihood([0, 0, 1]), model.log_likelihood([0, 1, 1]))
    assert model.log_likelihood([0, unseen_symbol, 1]) == pytest.approx(expected)
