import random
import struct
import zlib

from hypothesis import given, settings
from hypothesis import strategies as st

from kinetab_runtime.framing import FrameParser, encode_frame

messages = st.tuples(st.integers(0, 255), st.integers(0, 65535), st.binary(max_size=200))


def parse_frames(data, limit=1000):
    return list(filter(None, map(FrameParser(limit).feed, data)))


def encode_reference_frame(kind, sequence, payload):
    body = struct.pack("<BH", kind, sequence) + payload
    whitened = [byte ^ 0xD0 for byte in body + struct.pack("<I", zlib.crc32(body))]
    return b"\x06" + b"".join(bytes([0x0B, b ^ 0x40] if b <= 0x0D else [b]) for b in whitened) + b"\x0c"


@settings(derandomize=True)
@given(messages)
def test_encoding_matches_the_documented_format(message):
    assert encode_frame(*message) == encode_reference_frame(*message)


def test_every_byte_value_round_trips_and_no_repl_control_key_is_sent():
    frame = encode_frame(3, 0x0303, bytes(range(256)))
    assert parse_frames(frame) == [(3, 0x0303, bytes(range(256)))]
    assert not set(frame) & set(b"\x01\x02\x03\x04\x05\r\n")


@settings(derandomize=True)
@given(st.lists(st.tuples(st.binary(max_size=40), messages), max_size=5))
def test_frames_are_found_after_any_noise(parts):
    stream = b"".join(noise + encode_frame(*message) for noise, message in parts)
    assert parse_frames(stream) == [message for _, message in parts]


def test_no_changed_dropped_or_doubled_byte_gives_another_message():
    message = (7, 513, bytes(range(192, 224)))
    frame = bytes(encode_frame(*message))
    for index in range(len(frame)):
        changes = [b"", frame[index : index + 1] * 2, *(bytes([value]) for value in range(256))]
        for change in changes:
            assert parse_frames(frame[:index] + change + frame[index + 1 :] + frame) in ([message], [message] * 2)


def test_random_bytes_with_many_delimiters_give_no_frame_and_no_error():
    rng = random.Random(0)
    noise = bytes(rng.choices(range(256), [30 if b in (6, 11, 12) else b > 13 for b in range(256)], k=1_000_000))
    assert parse_frames(noise) == []


def test_a_frame_beyond_the_limit_is_dropped():
    assert parse_frames(encode_frame(1, 1, bytes(94)) + encode_frame(1, 2, bytes(93)), limit=100) == [(1, 2, bytes(93))]
