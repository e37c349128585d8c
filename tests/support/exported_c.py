"""Builds exported C with a driver that replays blocks and prints the events."""

import json
import subprocess

from kinetab.export import write_export
from kinetab.export.c import generate_c_files
from kinetab.streaming.events import EventDecoder, EventRecord
from kinetab.streaming.recognizer import BlockRecognizer
from kinetab_runtime.layout import MAX_SCORE

STRICT_FLAGS = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
SANITIZER_FLAGS = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
DRIVER = r"""
#include <stdio.h>
#include "model.h"
static model_recognizer recognizer;
static void print_events(int count) {
    for (int index = 0; index < count; index++) {
        model_event e = model_get_event(&recognizer, index);
        printf("[%d,%d,%d,%d,%d,%d,%d,%d,%d]\n", (int)e.kind, (int)e.layer, (int)e.label, (int)e.start, (int)e.end,
               (int)e.score, (int)e.reason, (int)(e.subject + e.count), (int)model_now(&recognizer));
    }
}
int main(void) {
    FILE *blocks = fopen("blocks", "rb");
    if (model_self_test(&recognizer) != MODEL_OK) return 3;
    while (fread(recognizer.block, sizeof recognizer.block, 1, blocks)) print_events(model_step(&recognizer));
    print_events(model_flush(&recognizer));
    fclose(blocks);
    return 0;
}
"""


def run_command(command, directory):
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-4000:]
    return result.stdout


def write_c_project(model, blocks, directory, driver=DRIVER):
    write_export(directory, generate_c_files(model, "model"))
    (directory / "driver.c").write_text(driver)
    (directory / "blocks").write_bytes(blocks.astype("<i2").tobytes())


def parse_records(output):
    return [EventRecord(*json.loads(line)) for line in output.splitlines()]


def compute_expected_records(model, blocks):
    """Return the host's records, each with the score of the `Event` that the host decodes from it."""
    decoder = EventDecoder(model)
    return [
        record._replace(score=round(decoder.decode(record).score * MAX_SCORE))
        for record in BlockRecognizer(model).recognise_blocks([blocks])
    ]


def run_exported_model(model, blocks, directory, flags):
    write_c_project(model, blocks, directory)
    run_command(["gcc", *STRICT_FLAGS, *flags, "-Isrc", "src/model.c", "driver.c", "-o", "driver"], directory)
    return parse_records(run_command(["./driver"], directory))
