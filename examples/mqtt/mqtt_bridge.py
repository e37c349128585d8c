"""Publishes a board's events over MQTT, and installs the models that are published to it. See docs/wireless.md."""

import json
import ssl
import time

from mqtt_client import MqttClient

import kinetab

RETRY_INTERVAL_MS = 30000
MAX_POLL_INTERVAL_MS = 100
MAX_QUEUED_MESSAGES = 32  # while the broker is unreachable, the oldest are dropped


class MqttBridge:
    """Uses the topics `topic`/events, `topic`/status and `topic`/model.

    `ca_file` is the certificate, in DER format, of the authority that signed the broker's. Without it the connection is
    not encrypted, anyone on the network can pose as the broker, and so no model is accepted.
    """

    def __init__(self, host, topic, ca_file=None, port=None, user=None, password=None, **board_options):
        self.board = kinetab.Board(self._queue_event, **board_options)
        self._topic = topic
        self._tls_context = None
        if ca_file:
            self._tls_context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            self._tls_context.verify_mode = ssl.CERT_REQUIRED
            with open(ca_file, "rb") as file:
                self._tls_context.load_verify_locations(cadata=file.read())
        self._connect_arguments = (host, port or (8883 if ca_file else 1883), topic, user, password, self._tls_context)
        self._client = None
        self._last_failure_ms = None
        self._messages = []

    def _queue_message(self, subtopic, fields):
        self._messages.append((self._topic + subtopic, json.dumps(fields)))
        del self._messages[:-MAX_QUEUED_MESSAGES]

    def _queue_event(self, event):
        fields = {"label": event.label, "layer": event.layer, "began": event.began, "ended": event.ended}
        fields.update(score=event.score / 1000, seconds=self.board.seconds(event.end - event.start), count=event.count)
        self._queue_message("/events", fields)

    def _queue_status(self, error=None):
        recognizer = self.board.recognizer
        self._queue_message("/status", {"model": recognizer and "%08x" % recognizer.image.checksum, "error": error})

    def _install_model(self, topic, stream):
        if not self._tls_context or topic != self._topic + "/model":
            return  # a broker can send a message without a subscription
        try:
            self.board.install_model(stream)
            self._queue_status()
        except (ValueError, OSError, MemoryError) as error:
            self._queue_status(str(error) or "out of memory")

    def _connect(self):
        self._client = MqttClient(self._install_model)
        self._client.connect(*self._connect_arguments)
        if self._tls_context:
            self._client.subscribe(self._topic + "/model")
        self._queue_status()

    def _exchange_messages(self):
        if self._client is None:
            failure_ms = self._last_failure_ms
            if failure_ms is not None and 0 <= time.ticks_diff(time.ticks_ms(), failure_ms) < RETRY_INTERVAL_MS:
                return
            self._connect()
        self._client.poll()
        while self._messages:
            self._client.publish(*self._messages[0])
            self._messages.pop(0)

    def run(self):
        """Run until Ctrl-C. Recognition continues while the broker is unreachable."""
        while True:
            wait_ms = self.board.poll()
            try:
                self._exchange_messages()
            except (OSError, ValueError) as error:  # an invalid certificate raises ValueError
                print("MQTT:", error)
                self._client.close()
                self._client, self._last_failure_ms = None, time.ticks_ms()
            time.sleep_ms(min(wait_ms, MAX_POLL_INTERVAL_MS))
