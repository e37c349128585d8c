"""Sends a board's events as Bluetooth Low Energy notifications. See docs/wireless.md.

It uses the Nordic UART service, which terminal apps for phones display as text. Each event is one line of CSV.
"""

import bluetooth

UART_SERVICE = bluetooth.UUID("6E400001-B5A3-F393-E0A9-E50E24DCCA9E")
UART_RECEIVE = bluetooth.UUID("6E400002-B5A3-F393-E0A9-E50E24DCCA9E")  # apps require it; what they write is ignored
UART_TRANSMIT = bluetooth.UUID("6E400003-B5A3-F393-E0A9-E50E24DCCA9E")
FLAG_WRITE, FLAG_NOTIFY = 0x08, 0x10
IRQ_CENTRAL_CONNECT, IRQ_CENTRAL_DISCONNECT = 1, 2
ADVERTISING_INTERVAL_US = 500000
MAX_NOTIFICATION_BYTES = 20  # with the default MTU
MAX_NAME_BYTES = 26  # in a 31-byte advertisement


class BleNotifier:
    """Pass `notify_event` to `kinetab.run`. Events are not kept while no device is connected."""

    def __init__(self, name="kinetab"):
        encoded_name = name.encode()
        if len(encoded_name) > MAX_NAME_BYTES:
            raise ValueError("name must have at most %d bytes" % MAX_NAME_BYTES)
        # Each field is a length, a type and a value: the flags and the name, and then the service.
        self._advertisement = b"\x02\x01\x06" + bytes([len(encoded_name) + 1, 0x09]) + encoded_name
        self._scan_response = b"\x11\x07" + bytes(UART_SERVICE)
        self._connections = set()
        self._ble = bluetooth.BLE()
        self._ble.active(True)
        self._ble.irq(self._handle_irq)
        service = (UART_SERVICE, ((UART_TRANSMIT, FLAG_NOTIFY), (UART_RECEIVE, FLAG_WRITE)))
        ((self._transmit_handle, _),) = self._ble.gatts_register_services((service,))
        self._start_advertising()

    def _start_advertising(self):
        self._ble.gap_advertise(ADVERTISING_INTERVAL_US, adv_data=self._advertisement, resp_data=self._scan_response)

    def _handle_irq(self, kind, data):
        if kind == IRQ_CENTRAL_CONNECT:
            self._connections.add(data[0])
        elif kind == IRQ_CENTRAL_DISCONNECT:
            self._connections.discard(data[0])
            self._start_advertising()

    def notify_event(self, event):
        """Send `begin`, `end` or `gesture`, then the score, the count, the layer and the label."""
        kind = "gesture" if event.began and event.ended else "begin" if event.began else "end"
        line = ("%s,%d,%d,%s,%s\n" % (kind, event.score, event.count, event.layer, event.label)).encode()
        for connection in tuple(self._connections):
            for start in range(0, len(line), MAX_NOTIFICATION_BYTES):
                self._ble.gatts_notify(connection, self._transmit_handle, line[start : start + MAX_NOTIFICATION_BYTES])
