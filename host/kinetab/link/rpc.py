"""Requests and replies over a transport that may lose, corrupt, repeat or delay bytes."""

from typing import Protocol

from kinetab.errors import KinetabError
from kinetab_runtime.framing import FrameParser, encode_frame
from kinetab_runtime.messages import DONE, FAILED, MAX_REQUEST_BYTES, SEQUENCE_MASK, STRANGER

MAX_REPLY_BYTES = 1 << 18
MIN_RETRY_SECONDS = 0.2
MAX_RETRY_SECONDS = 1.0
DEFAULT_TIMEOUT_SECONDS = 15.0
_REPL_PROMPTS = (b"\n>>> ", b"\x04>")  # of the interactive REPL and of the raw REPL


class Transport(Protocol):
    def write(self, data: bytes) -> None: ...

    def read(self) -> bytes:
        """Return the available bytes. If there are none, wait for a few hundredths of a second at most."""

    def get_time(self) -> float:
        """Return the monotonic time in seconds, on which all timeouts are based."""


class RequestFailedError(KinetabError):
    """The board received a request and could not execute it."""


class SessionLostError(KinetabError):
    """The firmware has stopped, restarted or timed out."""


class RpcClient:
    """Sends one request at a time and repeats it until the reply arrives. The board executes each request once."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._parser = FrameParser(MAX_REPLY_BYTES)
        # An arbitrary initial value keeps a delayed reply of an earlier session from matching.
        self._sequence = int(transport.get_time() * 1e6) & SEQUENCE_MASK

    def truncate_payload(self, kind: int, data: bytes) -> bytes:
        """Return a prefix of `data` that fits into the next request after encoding."""
        payload = data[: MAX_REQUEST_BYTES - 12]
        while (excess := len(encode_frame(kind, self._get_next_sequence(), payload)) - MAX_REQUEST_BYTES) > 0:
            payload = payload[: -(excess + 1) // 2]
        return payload

    def _get_next_sequence(self) -> int:
        return (self._sequence + 1) & SEQUENCE_MASK

    def send_request(self, kind: int, payload: bytes = b"", timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS) -> bytes:
        """Return the payload of the reply."""
        self._sequence = self._get_next_sequence()
        frame = bytes(encode_frame(kind, self._sequence, payload))
        deadline = self._transport.get_time() + timeout_seconds
        retry_seconds = MIN_RETRY_SECONDS
        while self._transport.get_time() < deadline:
            self._transport.write(frame)
            reply = self._receive_reply(min(deadline, self._transport.get_time() + retry_seconds))
            if reply is not None:
                return reply
            retry_seconds = min(1.5 * retry_seconds, MAX_RETRY_SECONDS)
        raise SessionLostError(f"the board has not responded for {timeout_seconds:g} s")

    def _receive_reply(self, deadline: float) -> bytes | None:
        received = b""
        while True:
            data = self._transport.read()
            for kind, sequence, payload in filter(None, map(self._parser.feed, data)):
                if sequence == self._sequence and kind == DONE:
                    return payload
                if sequence == self._sequence and kind == FAILED:
                    raise RequestFailedError(payload.decode(errors="replace"))
                if sequence == self._sequence and kind == STRANGER:
                    raise SessionLostError("the board has restarted")
            received = (received + data)[-4096:]
            if b"\nKeyboardInterrupt" in received or (not data and received.endswith(_REPL_PROMPTS)):
                raise SessionLostError("the firmware was interrupted")
            # The deadline is extended while a frame is arriving, but not for other output.
            extension = MAX_RETRY_SECONDS if data and self._parser.is_in_frame() else 0
            if self._transport.get_time() >= deadline + extension:
                return None
