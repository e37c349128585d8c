"""The options, shared by every command that reads recordings, that supply what a file does not state."""

import argparse

lazy from kinetab.data.options import ReadKeywords


def add_read_arguments(parser: argparse.ArgumentParser) -> None:
    """Add every read option except --channels, which only some commands have."""
    add = parser.add_argument_group("reading recordings").add_argument
    add("--units", help="units for channels whose header has none: g, or g,deg/s, or ax=mg,light=lx")
    add("--rate", type=float, metavar="HZ", help="the sample rate of files without timestamps; others are resampled")
    add("--time-unit", choices=("s", "ms", "us", "ns", "min", "h", "d"), help="the unit of the time column")
    add("--time-column", metavar="NAME", help="the column that holds the timestamps, or none")
    add("--date-order", choices=("dmy", "mdy"), help="how to read a date such as 01/02/2024")
    add("--label-column", metavar="NAME", help="the column that holds each row's label")
    add("--rename", metavar="OLD=NEW,...", help="new names for a file's channels")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark, where the numbers are ambiguous")
    add("--encoding", help="the encoding of text files (default: UTF-8)")
    add("--names", metavar="PATTERN", help="what the paths in a data set mean, such as '{subject}/{label}_*'")
    add("--gaps", choices=("missing", "hold"), help="hold: a log has a row only when a value changes")
    add("--ignore", action="append", metavar="KIND", help="continue despite findings of this kind")


def add_labels_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--labels", metavar="FILE", help="a label file to use instead of the data set's own")


def get_read_keywords(arguments: argparse.Namespace) -> ReadKeywords:
    """Return the keyword arguments for `load_dataset`, `load_recording` and `run`."""
    return {
        "units": arguments.units,
        "rate": arguments.rate,
        "time_unit": arguments.time_unit,
        "time_column": arguments.time_column,
        "date_order": arguments.date_order,
        "label_column": arguments.label_column,
        "rename": arguments.rename,
        "decimal": arguments.decimal,
        "encoding": arguments.encoding,
        "names": arguments.names,
        "gaps": arguments.gaps,
        "ignore": arguments.ignore,
    }
