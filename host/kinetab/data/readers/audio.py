"""Audio files of any rate, bit depth and channel count, read as values from -1 to 1."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
lazy import soundfile

from kinetab.data.errors import NoSamplesError
from kinetab.data.paths import DataPath, get_stem, get_suffix, open_bytes
from kinetab.data.readers.column_names import generate_channel_names
from kinetab.data.sampling.grid import Chunk
from kinetab.data.sampling.streams import MIN_AUDIO_RATE, ReadMetadata, SampleStream, SensorSource
from kinetab.errors import KinetabError

_CHUNK_FRAMES = 1 << 18
_CHUNK_ID = re.compile(rb"[\w ]{4}")
_MAX_WAV_SIZE = (1 << 32) - 1


def _repair_wav_size(file: IO[bytes]) -> IO[bytes]:
    """A recorder that is interrupted leaves too small a size in the header. Return a file that has the true size."""
    if file.read(12)[:4] == b"RIFF":
        while len(header := file.read(8)) == 8:
            size, start = int.from_bytes(header[4:], "little"), file.tell()
            file.seek(size + size % 2, io.SEEK_CUR)
            if header[:4] == b"data":
                following = file.read(8)
                remaining_size = file.seek(0, io.SEEK_END) - start - size
                is_chunk = _CHUNK_ID.match(following) and int.from_bytes(following[4:], "little") <= remaining_size
                if len(following) == 8 and not is_chunk and not following.startswith((b"ID3", b"TAG")):
                    file.seek(0)
                    content = bytearray(file.read())
                    content[4:8] = min(len(content) - 8, _MAX_WAV_SIZE).to_bytes(4, "little")
                    content[start - 4 : start] = min(len(content) - start, _MAX_WAV_SIZE).to_bytes(4, "little")
                    return io.BytesIO(content)
                break
    file.seek(0)
    return file


@contextmanager
def _open_audio(path: DataPath) -> Iterator[Any]:
    with open_bytes(path) as file:
        try:
            with soundfile.SoundFile(_repair_wav_size(file) if get_suffix(path) == ".wav" else file) as audio:
                yield audio
        except soundfile.LibsndfileError as error:
            raise KinetabError(f"cannot read {path} as audio ({error.error_string}); export it as PCM WAV") from error


def open_audio_source(path: DataPath) -> SensorSource:
    """The channel `audio` is the mean of the file's channels, which are named `audio1`, `audio2` and so on.

    A file with several channels below MIN_AUDIO_RATE holds another sensor, so its channels stay separate.
    """
    with _open_audio(path) as audio:
        rate, channel_count, frame_count = audio.samplerate, audio.channels, audio.frames
    if not frame_count:
        raise NoSamplesError(f"{path} has no samples; record or export it again")
    is_audio = rate >= MIN_AUDIO_RATE or channel_count == 1

    def read_chunks(indices: Sequence[int], metadata: ReadMetadata) -> Iterator[Chunk]:
        with _open_audio(path) as audio:
            while len(frames := audio.read(_CHUNK_FRAMES, "float32", always_2d=True)):
                if channel_count > 1 and is_audio:
                    frames = np.column_stack([frames.mean(axis=1), frames])
                frames[np.isinf(frames)] = np.nan
                metadata.row_count += len(frames)
                yield Chunk(metadata.row_count - len(frames), np.ascontiguousarray(frames[:, list(indices)]))

    def open_stream(indices: Sequence[int]) -> SampleStream:
        metadata = ReadMetadata()
        return SampleStream(float(rate), read_chunks(indices, metadata), metadata)

    if not is_audio:
        names = generate_channel_names(channel_count)
        return SensorSource(get_stem(path), names, ("",) * channel_count, open_stream, has_generated_names=True)
    optional = tuple(f"audio{index + 1}" for index in range(channel_count)) if channel_count > 1 else ()
    return SensorSource(get_stem(path), ("audio", *optional), ("",) * (1 + len(optional)), open_stream, len(optional))
