"""An example model with three sensors and four layers, trained on synthetic recordings."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from kinetab.atomic_write import write_atomically
from kinetab.data.conform import conform_recording
from kinetab.data.types import DataSet, Span
from kinetab.data.writing import add_take
from kinetab.errors import KinetabError
from kinetab.layered.synthetic_data import generate_home_recording
from kinetab.layered.trainer import train_layers
from kinetab.model.model import Model
from kinetab.streaming.events import Event
from kinetab.streaming.recognizer import recognise_counts

CONFIG_PATH = Path(__file__).with_name("home.toml")
TRAINING_SUBJECTS = (0, 1, 2)
TEST_SUBJECT = 3


def write_home(folder: str | os.PathLike[str]) -> None:
    """Create the directory `folder` with the example's `kinetab.toml` and the data sets `train` and `test`."""
    output_directory = Path(folder)
    if output_directory.exists():
        raise KinetabError(f"{output_directory} exists already; name a new directory")
    for name, subjects in (("train", TRAINING_SUBJECTS), ("test", [TEST_SUBJECT])):
        for subject in subjects:
            add_take(output_directory / name, generate_home_recording(subject))
    write_atomically(output_directory / "kinetab.toml", CONFIG_PATH.read_bytes())


def train_home() -> Model:
    return train_layers(DataSet(tuple(map(generate_home_recording, TRAINING_SUBJECTS))), CONFIG_PATH)


def run_layers_demo() -> Iterator[str]:
    """Train the example, run it on a new subject, and yield the lines to print."""
    yield "Layers, on SYNTHETIC motion, sound and light: 'fallen' has written rules, and those of 'asleep' are learned."
    model = train_home()
    rules_layer = model.layers[-1]
    layer_names = ", ".join(layer.name for layer in model.layers)
    yield f"  {layer_names}: {len(model.data):,} bytes, {model.ram_bytes:,} of RAM"
    yield from (f"    {line}" for line in rules_layer.notes["rules"])
    recording = generate_home_recording(TEST_SUBJECT)
    yield "  A new synthetic subject:"
    for event in recognise_counts(model, conform_recording(recording, model.sensors)):
        if event.layer == rules_layer.name:
            truth = _describe_ground_truth(event, recording.spans)
            yield f"    {event.label} from {event.start:.1f} to {event.end:.1f} s ({truth}), by {event.reason}"


def _describe_ground_truth(event: Event, spans: Iterable[Span]) -> str:
    for span in spans:
        if span.label == event.label and span.start < event.end and event.start < span.end:
            return f"labelled {span.start:g} to {span.end:g} s"
    return "a false alarm"
