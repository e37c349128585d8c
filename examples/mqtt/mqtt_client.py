"""A minimal MQTT 3.1.1 client for MicroPython, with QoS 0 only.

Unlike umqtt, it hands over a message as a stream, so a model does not have to fit the heap beside the running one.
"""

import select
import socket
import struct
import time

CONNECT, CONNACK, PUBLISH, SUBSCRIBE, PINGREQ = 0x10, 0x20, 0x30, 0x82, 0xC0
KEEP_ALIVE_SECONDS = 60
TIMEOUT_SECONDS = 5


def encode_text(text):
    encoded = text.encode()
    return struct.pack("!H", len(encoded)) + encoded


class PacketStream:
    """The next `size` bytes of a connection."""

    def __init__(self, connection, size):
        self._connection = connection
        self._remaining_bytes = size

    def read(self, size):
        size = min(size, self._remaining_bytes)
        data = self._connection.read(size) if size else b""
        if data is None or len(data) < size:
            raise OSError("the connection was lost")
        self._remaining_bytes -= size
        return data


class MqttClient:
    """Every method raises OSError if the connection fails. `on_message(topic, stream)` receives messages."""

    def __init__(self, on_message):
        self._on_message = on_message
        self._connection = None

    def connect(self, host, port, client_id, user=None, password=None, tls_context=None):
        self._connection = socket.socket()
        self._connection.settimeout(TIMEOUT_SECONDS)
        self._connection.connect(socket.getaddrinfo(host, port, socket.AF_INET)[0][-1])
        if tls_context:
            self._connection = tls_context.wrap_socket(self._connection, server_hostname=host)
        flags = 0xC2 if user else 0x02  # a clean session, optionally with a user and a password
        credentials = encode_text(user) + encode_text(password) if user else b""
        header = encode_text("MQTT") + struct.pack("!BBH", 4, flags, KEEP_ALIVE_SECONDS)
        self._send_packet(CONNECT, header + encode_text(client_id) + credentials)
        reply = PacketStream(self._connection, 4).read(4)
        if reply[0] != CONNACK or reply[3]:
            raise OSError("the broker refused the connection with code %d" % reply[3])
        self._poller = select.poll()
        self._poller.register(self._connection, select.POLLIN)
        self._last_ping_ms = time.ticks_ms()
        self._is_ping_pending = False

    def close(self):
        if self._connection:
            self._connection.close()

    def publish(self, topic, text):
        self._send_packet(PUBLISH, encode_text(topic) + text.encode())

    def subscribe(self, topic):
        self._send_packet(SUBSCRIBE, b"\0\1" + encode_text(topic) + b"\0")

    def poll(self):
        """Process a packet if one has arrived, and keep the connection alive."""
        if self._poller.poll(0):
            self._receive_packet()
            self._is_ping_pending = False
        if time.ticks_diff(time.ticks_ms(), self._last_ping_ms) > 500 * KEEP_ALIVE_SECONDS:
            if self._is_ping_pending:
                raise OSError("the broker does not respond")
            self._send_packet(PINGREQ, b"")
            self._last_ping_ms, self._is_ping_pending = time.ticks_ms(), True

    def _send_packet(self, kind, body):
        header, size = bytearray([kind]), len(body)
        while size > 127:
            header.append(size & 127 | 128)
            size >>= 7
        header.append(size)
        self._connection.write(header + body)

    def _receive_packet(self):
        header = PacketStream(self._connection, 5)
        kind, size = header.read(1)[0], 0
        for shift in (0, 7, 14, 21):
            byte = header.read(1)[0]
            size |= (byte & 127) << shift
            if byte < 128:
                break
        stream = PacketStream(self._connection, size)
        if kind & 0xF0 == PUBLISH:
            self._on_message(stream.read(struct.unpack("!H", stream.read(2))[0]).decode(), stream)
        while stream.read(256):
            pass  # discard what the callback left unread
