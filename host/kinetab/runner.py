"""Computes the events of a recording on the host or on a board, in constant memory."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any, Unpack

from kinetab.data.conform import CountBlock, CountStream, open_count_stream
from kinetab.data.options import ReadKeywords
from kinetab.data.types import Recording
from kinetab.model.model import Model
from kinetab.streaming.blocks import BlockAssembler, BlockBatch
from kinetab.streaming.events import Event, EventDecoder, select_finished_events
from kinetab.streaming.recognizer import BlockRecognizer
lazy from kinetab.link import connect


def _assemble_stream(model: Model, stream: CountStream) -> Iterator[BlockBatch]:
    assembler = BlockAssembler(model)
    for item in stream:
        yield from (
            assembler.add_rows(item.counts) if isinstance(item, CountBlock) else assembler.add_gap(item.row_counts)
        )
    yield from assembler.flush()


def _generate_events(model: Model, stream: CountStream, port: str | None) -> Iterator[Event]:
    decoder = EventDecoder(model, stream.start)
    with ExitStack() as stack:
        if port is None:
            records = BlockRecognizer(model).recognise_blocks(_assemble_stream(model, stream))
        else:
            records = stack.enter_context(connect(port)).recognise_stream(model, _assemble_stream(model, stream))
        for record in records:
            yield from select_finished_events([decoder.decode(record)], stream.start + stream.duration)


def run(
    model: Model,
    recording: Recording | str | os.PathLike[str] | Any,
    *,
    port: str | None = None,
    **read_options: Unpack[ReadKeywords],
) -> Iterator[Event]:
    """Yield each event of a recording, file, array or data frame as it ends. With `port`, a board computes them."""
    stream = open_count_stream(recording, model.sensors, len(model.sensors) > 1, **read_options)
    return _generate_events(model, stream, port)
