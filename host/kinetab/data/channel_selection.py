"""The channels of a recording's sources: their names and units after the user's options, and which are read."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from kinetab.data.channel_names import (
    AvailableChannel,
    ChannelIndex,
    create_missing_channels_error,
    get_channel_quantity,
    normalise_name,
)
from kinetab.data.options import ReadOptions
from kinetab.data.sampling.streams import SampleStream, SensorSource, resample_stream
from kinetab.data.types import Finding
from kinetab.data.units import assign_units, parse_units

type ChannelSelection = list[tuple[int, str]]  # (index into a source's channels, the name to give the channel)


def index_channels(sources: Iterable[SensorSource | SampleStream], location: str) -> ChannelIndex:
    channels = (
        AvailableChannel(name, source.name, unit)
        for source in sources
        for name, unit in zip(source.channels, source.units, strict=True)
    )
    return ChannelIndex(channels, location)


def _rename_channels(sources: Sequence[SensorSource], options: ReadOptions) -> list[SensorSource]:
    """Prefix a name that several sources use with the source's name, then apply `rename`."""
    new_names = {normalise_name(old): new for old, new in options.new_names.items()}
    name_counts = Counter(normalise_name(name) for source in sources for name in source.channels)
    requested = list(options.channels or ())
    renamed = []
    for source in sources:
        names = [f"{source.name}_{name}" if name_counts[normalise_name(name)] > 1 else name for name in source.channels]
        can_assign = source.has_generated_names and not new_names
        if can_assign and len(requested) == len(names) and not set(requested) & set(names):
            names = requested
        renamed.append(replace(source, channels=tuple(new_names.get(normalise_name(name), name) for name in names)))
    return renamed


def apply_channel_options(sources: Sequence[SensorSource], options: ReadOptions) -> list[SensorSource]:
    """Return the sources of one recording with unique channel names, and with `rename` and `units` applied."""
    sources = _rename_channels(sources, options)
    named_units, unnamed_units = parse_units(options.units)
    available = index_channels(sources, sources[0].name)
    units = [channel.unit for channel in available.channels]
    requested = (available.find_channel(name) for name in options.channels or ())
    indices = [index for index in requested if index is not None] or list(range(len(units)))
    quantities = [get_channel_quantity(*available.channels[index][:2]) for index in indices]
    for index, unit in zip(indices, assign_units(unnamed_units, quantities), strict=True):
        units[index] = units[index] or unit  # a header overrides a unit given for the whole data set
    for name, unit in named_units.items():
        if (named_index := available.find_channel(name)) is not None:
            units[named_index] = unit
    remaining_units = iter(units)
    return [replace(source, units=tuple(next(remaining_units) for _ in source.channels)) for source in sources]


def select_channels(
    sources: Sequence[SensorSource],
    requested: Sequence[tuple[str, str]] | None,
    location: str,
    allow_absent: bool = False,
) -> list[ChannelSelection]:
    """Return, for each source, which of the `requested` (name, unit) channels it has. None requests the defaults."""
    if requested is None:
        return [[(index, source.channels[index]) for index in source.default_indices] for source in sources]
    available = index_channels(sources, location)
    selections: list[ChannelSelection] = [[] for _ in sources]
    owners = [
        (selection, index)
        for selection, source in zip(selections, sources, strict=True)
        for index in range(len(source.channels))
    ]
    missing = []
    for name, unit in requested:
        if (found := available.find_channel(name, unit)) is None:
            missing.append(name)
        else:
            selection, index = owners[found]
            selection.append((index, name))
    if missing and (not allow_absent or not any(selections)):
        raise create_missing_channels_error(location, missing, available.names)
    return selections


def open_streams(
    sources: Sequence[SensorSource], selections: Sequence[ChannelSelection], options: ReadOptions
) -> tuple[list[SampleStream], float | None]:
    """Return a stream for each source, on one time axis, and the wall-clock time of its zero if that is known."""
    streams = []
    for source, selection in zip(sources, selections, strict=True):
        indices = [index for index, _ in selection]
        stream = resample_stream(source.open_stream(indices), options.rate)
        units = tuple(source.units[index] for index in indices)
        names = tuple(name for _, name in selection)
        streams.append(
            replace(stream, name=source.name, channels=names, units=units, ignored_kinds=options.ignored_kinds)
        )
    if not all(stream.is_single_sample for stream in streams):
        # Phone apps leave one stale row in the file of a sensor that was switched off.
        stale_names = [stream.name for stream in streams if stream.is_single_sample]
        streams = [stream for stream in streams if not stream.is_single_sample]
        streams[0].metadata.findings += [
            Finding("note", f"{name} has one sample and was skipped") for name in stale_names
        ]
    origin = min((stream.start for stream in streams if stream.is_wall_clock), default=None)
    return [
        replace(stream, start=stream.start - (origin or 0)) if stream.is_wall_clock else stream for stream in streams
    ], origin
