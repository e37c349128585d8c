"""`kinetab demo`: train, flash, recognise and score, on an excerpt of real recordings that is in the package."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

lazy from kinetab.data import Span, load_dataset
lazy from kinetab.data.conform import conform_recording
lazy from kinetab.errors import KinetabError
lazy from kinetab.formatting import format_count, format_duration, format_table
lazy from kinetab.layered.home import run_layers_demo
lazy from kinetab.link import connect
lazy from kinetab.scoring.printing import format_scores
lazy from kinetab.scoring.results import evaluate
lazy from kinetab.streaming.blocks import assemble_blocks
lazy from kinetab.streaming.events import Event, EventDecoder, select_finished_events
lazy from kinetab.streaming.recognizer import recognise_counts
lazy from kinetab.training.trainer import train

SHOULDER_WATCH = Path(__file__).parent / "shoulder_watch"


def copy_recordings(output_directory: str | os.PathLike[str]) -> None:
    """Create `output_directory` with the data sets `train` and `other`, their credit and their licence."""
    if os.path.lexists(output_directory):
        raise KinetabError(f"{output_directory} exists; name a new directory")
    shutil.copytree(SHOULDER_WATCH, output_directory, copy_function=shutil.copyfile)


def _format_events(events: Sequence[Event], spans: Sequence[Span]) -> Iterator[str]:
    """Yield a table of `events`, each with the label of the span that it overlaps most."""
    rows = []
    for event in events:
        true_span = max(spans, key=lambda span: min(span.end, event.end) - max(span.start, event.start))
        times = [f"{time:.1f}" for time in (event.start, event.end, event.decided)]
        rows.append([event.label, true_span.label, *times, event.count])
    return (f"  {line}" for line in format_table(("label", "truth", "start", "end", "decided", "repetitions"), rows))


def run_demo(port: str) -> Iterator[str]:
    """Run the demo on the board at `port`. Yield each line of output as soon as its step has finished."""
    training_set, test_set = load_dataset(SHOULDER_WATCH / "train"), load_dataset(SHOULDER_WATCH / "other")
    subjects = format_count(len({recording.subject for recording in training_set.recordings}), "subject")
    duration = format_duration(sum(recording.end - recording.start for recording in training_set.recordings))
    yield f"1. Train: {len(training_set.labels)} shoulder exercises, {subjects}, {duration} from a smartwatch"
    # The watch is worn on either arm, and a log of sets can wait longer for a decision than the default 3 s.
    model = train(training_set, orientation="wrist", max_delay=8, count_repetitions=True)
    yield f"  an image of {len(model.data):,} bytes, which needs {model.ram_bytes:,} bytes of RAM"
    yield "\n2. Score: both arms of another person"
    yield from (f"  {line}" for line in format_scores(evaluate(model, test_set)))
    layer_lines = run_layers_demo()
    yield f"\n3. {next(layer_lines)}"
    yield from layer_lines
    recording = test_set.recordings[0]
    counts = conform_recording(recording, model.sensors)
    with connect(port) as board:
        yield f"\n4. Flash: the exercise model, to port {port}"
        board.flash(model)
        yield "  the board's self-test passed"
        yield f"\n5. Recognise: the other person's recording, {recording.name}, streamed through the board"
        records = board.recognise_stream(model, assemble_blocks(model, counts))
        events = list(select_finished_events(map(EventDecoder(model).decode, records), recording.end))
    if events != recognise_counts(model, counts):
        raise KinetabError("the board's events differ from the host's")
    yield "  the host computes exactly the same events"
    yield from _format_events(events, recording.spans)
