"""How a model was made: kinetab's version, the training settings and a hash of the training data."""

import json
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any
lazy import hashlib
lazy from importlib import metadata

import numpy as np

from kinetab_runtime.checks import ImageError
lazy from kinetab.data.gravity import describe_gravity
lazy from kinetab.data.types import DataSet, Recording

HASH_DIGITS = 16
MAX_FINGERPRINTS = 6
FINGERPRINT_SAMPLES = 1000
MAX_PROVENANCE_BYTES = 1 << 24  # after decompression
# A preset DEFLATE dictionary, which makes a typical record about 35 bytes. It is part of the format: never change it.
_DICTIONARY = (
    b'"layers":{"sensors":["labels":["trainer":"orientation":"max_delay":"background":["rest"],true,false,null,'
    b'"method":"gesture-hmm","method":"dtw",["0.2.0","",{"method":"crf","max_bytes":000,"seed":0}]'
)


@dataclass(frozen=True)
class Provenance:
    """It holds no time or path, so the same data, settings and version give the same bytes."""

    version: str
    data_hash: str  # see `compute_dataset_hash`; empty for a model that was not trained on a data set
    settings: Mapping[str, Any]
    fingerprints: tuple[str, ...] = ()  # of some training recordings; see `find_training_recordings`


def create_provenance(dataset: DataSet | None, settings: Mapping[str, Any]) -> Provenance:
    """Describe a training run of this version. Values of `settings` that JSON cannot hold are stored as text."""
    version = metadata.version("kinetab")
    if dataset is None:
        return Provenance(version, "", settings)
    if gravity := describe_gravity(dataset.recordings):
        settings = {**settings, "gravity": gravity}
    fingerprints = {first for recording in dataset.recordings for first in islice(_fingerprint_channels(recording), 1)}
    return Provenance(version, compute_dataset_hash(dataset), settings, tuple(sorted(fingerprints)[:MAX_FINGERPRINTS]))


def _fingerprint_channels(recording: Recording) -> Iterator[str]:
    """Yield a checksum of each channel that varies. It is independent of names, labels and the other channels."""
    for signal in recording.signals:
        stride = max(1, len(signal.values) // FINGERPRINT_SAMPLES)
        for column in np.ascontiguousarray(signal.values[::stride].T, "<f4"):
            if np.fmax.reduce(column, initial=-np.inf) > np.fmin.reduce(column, initial=np.inf):
                yield f"{zlib.crc32(column.data, len(signal.values)):08x}"


def find_training_recordings(provenance: Provenance | None, dataset: DataSet) -> list[str]:
    """Return the names of recordings that the model was trained on. Only `MAX_FINGERPRINTS` of them can be known."""
    known = set(provenance.fingerprints if provenance else ())
    return [each.name for each in dataset.recordings if known and known.intersection(_fingerprint_channels(each))]


def compute_dataset_hash(dataset: DataSet) -> str:
    """Hash the samples, channels, units, rates and spans. The names and the order of the recordings do not count."""
    return hashlib.sha256(b"".join(sorted(map(_hash_recording, dataset.recordings)))).hexdigest()[:HASH_DIGITS]


def _hash_recording(recording: Recording) -> bytes:
    spans = [(float(span.start), float(span.end), span.label) for span in recording.spans]
    digest = hashlib.sha256(json.dumps(spans).encode())
    for signal in recording.signals:
        digest.update(json.dumps([signal.channels, signal.units, float(signal.rate)]).encode())
        digest.update(np.ascontiguousarray(signal.values, "<f4").data)
    return digest.digest()


def encode_provenance(provenance: Provenance | None) -> bytes:
    if provenance is None:
        return b""
    fields = [provenance.version, provenance.data_hash, dict(provenance.settings), " ".join(provenance.fingerprints)]
    compressor = zlib.compressobj(9, wbits=-15, zdict=_DICTIONARY)
    return compressor.compress(json.dumps(fields, separators=(",", ":"), default=str).encode()) + compressor.flush()


def decode_provenance(encoded: bytes) -> Provenance | None:
    if not encoded:
        return None
    try:
        fields = json.loads(zlib.decompressobj(-15, _DICTIONARY).decompress(encoded, MAX_PROVENANCE_BYTES))
    except zlib.error, ValueError, RecursionError:
        fields = None
    match fields:
        case [str(version), str(data_hash), dict(settings), str(fingerprints), *_]:
            return Provenance(version, data_hash, settings, tuple(fingerprints.split()))
    raise ImageError("the image is invalid: its provenance cannot be read")
