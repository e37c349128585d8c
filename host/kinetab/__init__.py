"""Learn gestures, activities and complex events from sensor recordings, and recognise them on a microcontroller.

The imports are lazy, so that the command line starts quickly.
"""

lazy from kinetab.adaptation import adapt
lazy from kinetab.comparison import compare
lazy from kinetab.compile.hmm import compile_hmm
lazy from kinetab.data import DataSet, Recording, Signal, Span, load_dataset, load_recording
lazy from kinetab.errors import KinetabError
lazy from kinetab.estimator import ModelClassifier
lazy from kinetab.layered import train_layers
lazy from kinetab.link import connect
lazy from kinetab.model.model import Model, load
lazy from kinetab.plotting import plot_confusion, plot_timeline, tabulate_events
lazy from kinetab.report import write_report
lazy from kinetab.runner import run
lazy from kinetab.scoring.crossval import cross_validate
lazy from kinetab.scoring.results import evaluate
lazy from kinetab.searching import search
lazy from kinetab.streaming.events import Event
lazy from kinetab.streaming.recognizer import Recognizer
lazy from kinetab.tracing import trace_layer
lazy from kinetab.training.trainer import train
lazy from kinetab.tuning import tune

__all__ = [
    "DataSet",
    "Event",
    "KinetabError",
    "Model",
    "ModelClassifier",
    "Recognizer",
    "Recording",
    "Signal",
    "Span",
    "adapt",
    "compare",
    "compile_hmm",
    "connect",
    "cross_validate",
    "evaluate",
    "load",
    "load_dataset",
    "load_recording",
    "plot_confusion",
    "plot_timeline",
    "run",
    "search",
    "tabulate_events",
    "trace_layer",
    "train",
    "train_layers",
    "tune",
    "write_report",
]


def __dir__() -> list[str]:
    return list(__all__)
