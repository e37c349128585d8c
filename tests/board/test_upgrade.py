"""A board that holds the runtime, model and taught gesture of release 0.1.0 is upgraded with nothing lost."""

import json
import zipfile

import pytest

import kinetab
from kinetab.link import connect
from kinetab.model.model import Model
from kinetab.streaming.blocks import assemble_blocks
from kinetab.teaching import with_taught
from tests.support.boards import generate_random_blocks, open_repl, recognise_on_host, start_emulator
from tools.faults.power import RELEASE_DIRECTORY
from tools.faults.synthetic_models import build_small_model, train_gesture_model

with zipfile.ZipFile(RELEASE_DIRECTORY / "board.zip") as archive:
    RELEASED_FILES = {path: archive.read(path) for path in archive.namelist()}
RELEASED_IMAGE, RELEASED_STORE = RELEASED_FILES["ktab/model0.ktab"], RELEASED_FILES["ktab/taught0.ktl"]

# This program uses only names that both runtimes have.
APPLICATION = """
import kinetab
class FileSource:
    lost = wait_ms = 0
    def __init__(self, image):
        self.file = open("blocks", "rb")
    def fill(self, block):
        return self.file.readinto(block) > 0
    def close(self):
        pass
events = []
board = kinetab.Board(lambda e: events.append((e.label, e.start, e.end, e.score, e.decided)), FileSource, serve=False)
for _ in range(1000):
    board.poll()
"""


def run_application(port):
    with open_repl(port) as repl:
        repl.reset()
        repl.run_code(APPLICATION)
        return repl.evaluate_expression("events")


def write_model_slots(directory, *images):
    """Commit `images` to the slots in order, so that the last one is the newest."""
    for slot, image in enumerate(images):
        (directory / f"model{slot}.ktab").write_bytes(image)
        (directory / f"model{slot}.seal").write_bytes((slot + 1).to_bytes(4, "little") + image[12:16])


def test_connecting_migrates_the_model_and_keeps_the_taught_gesture():
    model, recording = Model(RELEASED_IMAGE), kinetab.load_recording(RELEASE_DIRECTORY / "gestures.csv")
    blocks = assemble_blocks(model, [model.sensors[0].quantise(recording.signals[0].values)])
    with start_emulator() as port:
        with open_repl(port) as repl:
            for path, content in {**RELEASED_FILES, "blocks": b"".join(batch.tobytes() for batch in blocks)}.items():
                repl.upload_file(path, content)
        released_events = run_application(port)
        assert [event[0] for event in released_events] == ["wave", "shape0", "wave", "shape1"]

        with connect(port) as board:
            assert board.perform_handshake().model_id == model.id
            assert board.taught() == RELEASED_STORE
            board_model = board.model()
        assert board_model == with_taught(model, RELEASED_STORE)
        host_events = [[e.label, e.start, e.end, e.score, e.decided] for e in kinetab.run(board_model, recording)]
        assert host_events == json.loads((RELEASE_DIRECTORY / "gestures.json").read_text())
        assert run_application(port) == released_events
        with open_repl(port) as repl:
            assert repl.evaluate_expression("path_exists('ktab/a'), path_exists('ktab/b/ready')") == (False, True)

        new_model = train_gesture_model(seed=50)
        with connect(port) as board:
            assert board.flash(new_model).model_id == new_model.id
        assert "wave" in [event[0] for event in run_application(port)]


def test_flashing_a_released_board_installs_the_new_model():
    model = build_small_model()
    blocks = [generate_random_blocks(model, 50)]
    with start_emulator() as port:
        with open_repl(port) as repl:
            for path, content in RELEASED_FILES.items():
                repl.upload_file(path, content)
        with connect(port) as board:
            board.flash(model)
        with connect(port) as board:
            assert list(board.recognise_stream(model, blocks)) == recognise_on_host(model, blocks)
            assert board.taught() == RELEASED_STORE


@pytest.mark.parametrize(
    "images",
    [(RELEASED_IMAGE, RELEASED_IMAGE[:-1] + b"?"), (build_small_model().data, RELEASED_IMAGE)],
    ids=["the newest image is corrupt", "the previous image has the current format"],
)
def test_migration_selects_the_newest_valid_image_and_does_not_overwrite_it(tmp_path, images):
    write_model_slots(tmp_path, *images)
    with connect(f"sim:{tmp_path}") as board:
        hello = board.perform_handshake()
    assert (hello.model_id, hello.problem) == (Model(RELEASED_IMAGE).id, "")
    assert (tmp_path / f"model{images.index(RELEASED_IMAGE)}.ktab").read_bytes() == RELEASED_IMAGE


def test_migration_does_not_overwrite_an_image_of_a_later_format(tmp_path):
    later_image = RELEASED_IMAGE[:4] + b"\x63" + RELEASED_IMAGE[5:]
    write_model_slots(tmp_path, RELEASED_IMAGE, later_image)
    with connect(f"sim:{tmp_path}") as board:
        assert "format 99" in board.perform_handshake().problem
    assert (tmp_path / "model1.ktab").read_bytes() == later_image
