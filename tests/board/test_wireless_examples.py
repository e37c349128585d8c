"""The MQTT example against a Mosquitto broker on the loopback interface, and the BLE example against a stand-in."""

import json
import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest

from kinetab.export import write_export
from kinetab.export.mpy import generate_board_files
from tests.support import ROOT, skip_unavailable
from tests.support.boards import require_micropython
from tools.faults.synthetic_models import build_small_model

OLD_MODEL, NEW_MODEL = build_small_model(0), build_small_model(1, padding=20_000)
TIMEOUT_SECONDS = 60

CYCLING_SOURCE = """
class CyclingSource:
    'Each block is ready 10 ms after the last, and the state changes every 10 blocks.'
    lost = step = 0
    wait_ms = 10
    def __init__(self, image):
        pass
    def fill(self, block):
        self.step += 1
        for index in range(len(block)):
            block[index] = 30000 * (index % 3 == self.step // 20 % 3)
        return self.step % 2 == 0
    def close(self):
        pass
"""


def install_example(directory, name):
    write_export(directory, generate_board_files(OLD_MODEL, "any"))
    shutil.copytree(ROOT / "examples" / name, directory, dirs_exist_ok=True)


@contextmanager
def start_process(command, directory):
    """Yield a process whose standard output and error are one pipe. `timeout` ends it if the test hangs."""
    command = ["timeout", str(TIMEOUT_SECONDS), *map(str, command)]
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=directory, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def create_certificate(directory, name):
    """Write a self-signed certificate for localhost as NAME.pem and NAME.der, with its key as NAME.key."""
    for arguments in (
        f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost -keyout {name}.key "
        f"-addext subjectAltName=DNS:localhost -out {name}.pem",
        f"x509 -in {name}.pem -outform DER -out {name}.der",
    ):
        subprocess.run(["openssl", *arguments.split()], cwd=directory, check=True, capture_output=True)


class Broker:
    def __init__(self, directory):
        self.directory, self.plain_port, self.tls_port = directory, find_free_port(), find_free_port()
        self._client_options = ["-h", "127.0.0.1", "-p", str(self.plain_port)]

    def publish_model(self, data):
        subprocess.run(
            ["mosquitto_pub", *self._client_options, "-t", "wrist/model", "-r", "-s"], input=data, check=True
        )

    @contextmanager
    def subscribe(self):
        """Yield a function that returns the next message of a subtopic."""
        topics = ["-t", "wrist/events", "-t", "wrist/status", "-t", "$SYS/broker/version"]
        with start_process(["mosquitto_sub", *self._client_options, "-v", *topics], self.directory) as subscriber:
            assert subscriber.stdout.readline().startswith("$SYS")  # a retained message, so the subscription holds

            def read_message(subtopic):
                line = next(line for line in subscriber.stdout if line.startswith(f"wrist/{subtopic} "))
                return json.loads(line.partition(" ")[2])

            yield read_message

    def start_bridge(self, **options):
        options = {"port": self.tls_port if "ca_file" in options else self.plain_port, "serve": False} | options
        script = f"{CYCLING_SOURCE}\nfrom mqtt_bridge import MqttBridge\n"
        script += f"MqttBridge('localhost', 'wrist', source=CyclingSource, **{options}).run()"
        return start_process([require_micropython(), "-c", script], self.directory)


@pytest.fixture
def broker(tmp_path):
    program = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")
    if not (program and shutil.which("mosquitto_sub")):
        skip_unavailable("needs mosquitto and mosquitto-clients")
    install_example(tmp_path, "mqtt")
    create_certificate(tmp_path, "broker")
    broker = Broker(tmp_path)
    # Started by root, Mosquitto would otherwise switch to a user that cannot read the test's directory.
    (tmp_path / "mosquitto.conf").write_text(
        f"user root\nallow_anonymous true\nlistener {broker.plain_port} 127.0.0.1\n"
        f"listener {broker.tls_port} 127.0.0.1\ncertfile broker.pem\nkeyfile broker.key\n"
    )
    with start_process([program, "-c", "mosquitto.conf"], tmp_path) as process:
        assert any("running" in line for line in process.stdout)
        yield broker


def test_bridge_publishes_events_and_installs_only_valid_models_over_tls(broker):
    with broker.subscribe() as read_message, broker.start_bridge(ca_file="broker.der", user="a", password="b"):
        assert read_message("status") == {"model": OLD_MODEL.id, "error": None}
        ended = next(event for event in iter(lambda: read_message("events"), None) if event["ended"])
        assert (ended["layer"], ended["seconds"]) == ("activity", pytest.approx(1, abs=0.11))
        broker.publish_model(NEW_MODEL.data[:-1])
        assert read_message("status") == {"model": OLD_MODEL.id, "error": "the image is truncated"}
        broker.publish_model(NEW_MODEL.data)
        assert read_message("status") == {"model": NEW_MODEL.id, "error": None}
        assert read_message("events")["began"]


def test_bridge_without_tls_publishes_events_and_accepts_no_model(broker):
    broker.publish_model(NEW_MODEL.data)
    with broker.subscribe() as read_message, broker.start_bridge():
        assert {read_message("events")["label"] for _ in range(6)} == {"s0", "s1", "s2"}
    assert all(NEW_MODEL.data not in path.read_bytes() for path in broker.directory.glob("ktab/model*"))


def test_bridge_rejects_broker_with_untrusted_certificate(broker):
    create_certificate(broker.directory, "other")
    broker.publish_model(NEW_MODEL.data)
    with broker.start_bridge(ca_file="other.der") as bridge:
        assert "not correctly signed" in bridge.stdout.readline() + bridge.stdout.readline()
    assert all(NEW_MODEL.data not in path.read_bytes() for path in broker.directory.glob("ktab/model*"))


FAKE_BLUETOOTH = """
def UUID(text):
    return bytes(reversed(bytes.fromhex(text.replace("-", ""))))
class BLE:
    advertisements, notifications = [], []
    def active(self, is_active):
        pass
    def irq(self, handler):
        BLE.handle_irq = handler
    def gatts_register_services(self, services):
        return [range(10, 10 + len(characteristics)) for _, characteristics in services]
    def gap_advertise(self, interval_us, adv_data, resp_data):
        self.advertisements.append([list(adv_data), list(resp_data)])
    def gatts_notify(self, connection, handle, data):
        assert (connection, handle) == (5, 10) and len(data) <= 20
        self.notifications.append(data.decode())
"""
BLE_APPLICATION = """
import json, kinetab
from ble_notifier import BleNotifier
from bluetooth import BLE
board = kinetab.Board(BleNotifier("wrist").notify_event, CyclingSource, serve=False)
for irq_kind in (1, 2):
    BLE.handle_irq(irq_kind, (5, 0, b""))
    for _ in range(35):
        board.poll()
print(json.dumps([BLE.advertisements, "".join(BLE.notifications)]))
"""


def test_ble_notifier_sends_events_while_connected_and_advertises_again(tmp_path):
    install_example(tmp_path, "ble")
    (tmp_path / "bluetooth.py").write_text(FAKE_BLUETOOTH)
    with start_process([require_micropython(), "-c", CYCLING_SOURCE + BLE_APPLICATION], tmp_path) as process:
        advertisements, text = json.loads(process.stdout.read())
    rows = [line.split(",") for line in text.splitlines()]
    assert [(row[0], row[4]) for row in rows] == [("begin", "s0"), ("end", "s0"), ("begin", "s1")]
    (advertisement, scan_response), repeated = advertisements
    assert repeated == [advertisement, scan_response]
    assert (bytes(advertisement), scan_response[0], len(scan_response)) == (b"\x02\x01\x06\x06\x09wrist", 17, 18)
