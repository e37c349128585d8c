import json
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

import kinetab
from kinetab import KinetabError, Model
from kinetab.compile.image import compile_image
from kinetab.export import write_export
from kinetab.export.c import generate_c_files, make_identifier
from kinetab.export.mpy import generate_board_files
from kinetab.link import client
from kinetab.link.bundle import DEFAULT_MAIN
from tests.support import ROOT, skip_unavailable
from tests.support.boards import capture_log, open_repl, recognise_on_host, require_emulator, start_emulator
from tests.support.exported_c import (
    SANITIZER_FLAGS,
    STRICT_FLAGS,
    compute_expected_records,
    parse_records,
    run_command,
    run_exported_model,
    write_c_project,
)
from tests.support.models import get_activity_model, get_cached_model
from tests.support.reference_models import REFERENCE_MODEL_FACTORIES, get_reference_model
from tests.support.stress_inputs import generate_stress_blocks
from tools.bench.datasets.hapt import train_hapt_model

CORTEX_M0 = ["arm-none-eabi-gcc", "-mthumb", "-mcpu=cortex-m0", "-O2"]
RISC_V = ["riscv64-unknown-elf-gcc", "-march=rv32imc", "-mabi=ilp32", "-ffreestanding", "-O1"]
# Newlib's semihosting start-up does the rest: files and output are the emulator's.
VECTORS = 'void _start(void); __attribute__((section(".vectors"))) void (*const vectors[])(void) = {(void (*)(void))0x20010000, _start};'  # noqa: E501


def require_program(program):
    if not shutil.which(program):
        skip_unavailable(f"needs {program}")


@pytest.mark.parametrize("name", REFERENCE_MODEL_FACTORIES)
def test_c_matches_host_under_sanitizers(tmp_path_factory, tmp_path, name):
    model = get_reference_model(tmp_path_factory, name)
    blocks = generate_stress_blocks(model, 400)
    assert run_exported_model(model, blocks, tmp_path, SANITIZER_FLAGS) == compute_expected_records(model, blocks)


@pytest.mark.parametrize("name", ["crf", "gesture-hmm", "home"])
def test_c_matches_host_on_cortex_m0(tmp_path_factory, tmp_path, name):
    require_emulator()
    model = get_reference_model(tmp_path_factory, name)
    blocks = generate_stress_blocks(model, 200)
    write_c_project(model, blocks, tmp_path)
    (tmp_path / "vectors.c").write_text(VECTORS)
    linking = ["--specs=rdimon.specs", "-Wl,--section-start=.vectors=0"]
    run_command(
        [*CORTEX_M0, *STRICT_FLAGS, *linking, "-Isrc", "src/model.c", "driver.c", "vectors.c", "-o", "driver"], tmp_path
    )
    qemu = ["qemu-system-arm", "-M", "mps2-an385", "-nographic", "-semihosting", "-kernel", "driver"]
    assert parse_records(run_command(qemu, tmp_path)) == compute_expected_records(model, blocks)


@pytest.mark.parametrize("name", REFERENCE_MODEL_FACTORIES)
def test_c_builds_for_risc_v_without_libc(tmp_path_factory, tmp_path, name):
    require_program(RISC_V[0])
    write_export(tmp_path, generate_c_files(get_reference_model(tmp_path_factory, name), "model"))
    run_command([*RISC_V, *STRICT_FLAGS, "-c", "src/model.c"], tmp_path)
    needed = run_command(["riscv64-unknown-elf-nm", "-u", "-j", "model.o"], tmp_path).split()
    assert all(symbol.startswith("__") and "sf" in symbol for symbol in needed)  # the compiler's own float helpers


def test_hapt_model_fits_16_kb_of_flash_and_3_kb_of_ram(real_data, tmp_path_factory, tmp_path):
    require_emulator()

    write_export(
        tmp_path,
        generate_c_files(get_cached_model(tmp_path_factory, "hapt", lambda: train_hapt_model(real_data)), "model"),
    )
    (tmp_path / "use.c").write_text('#include "model.h"\nmodel_recognizer recognizer;\n')
    run_command(
        [
            *CORTEX_M0,
            "-fstack-usage",
            "-nostdlib",
            "-Wl,-e,model_step",
            "-Isrc",
            "src/model.c",
            "use.c",
            "-lgcc",
            "-o",
            "all",
        ],
        tmp_path,
    )
    text, data, zeroed = map(int, run_command(["arm-none-eabi-size", "all"], tmp_path).splitlines()[1].split()[:3])
    frames = [line.split("\t")[:2] for path in tmp_path.glob("*.su") for line in path.read_text().splitlines()]
    # An upper bound: the largest public function's frame, and the frames of all internal functions.
    stack = max(int(size) for name, size in frames if ":model_" in name)
    stack += sum(int(size) for name, size in frames if ":model_" not in name)
    assert text + data <= 16000
    assert data + zeroed + stack <= 3000


PUT = r"""
#include <stdio.h>
#include "model.h"
static model_recognizer recognizer;
int main(void) {
    FILE *readings = fopen("readings", "rb");
    for (float reading; fread(&reading, 4, 1, readings);) {
        model_put(&recognizer, 1, 2, reading);
        printf("%d\n", recognizer.block[7]);
    }
    printf("%s", model_label_name(0, 1));
}
"""


def test_put_matches_host_quantisation_and_labels_stay_text(tmp_path):
    label = '"); */ ??/ \\ é%n'
    (layer,), (sensor,) = get_activity_model().layers, get_activity_model().sensors
    model = Model(compile_image([sensor], [replace(layer, labels=("a", label, *layer.labels[2:]))]))
    halves = (np.arange(-50, 50) + 0.5) / sensor.channels[1].gain
    readings = np.float32(
        [*np.random.default_rng(0).normal(0, 2, 500), *halves, np.nan, np.inf, -np.inf, 1e4, -1e4, 1e30, -1e30]
    )
    write_c_project(model, np.zeros(0), tmp_path, PUT)
    readings.tofile(tmp_path / "readings")
    run_command(["gcc", *STRICT_FLAGS, "-Isrc", "src/model.c", "driver.c", "-o", "driver"], tmp_path)
    *counts, printed = run_command(["./driver"], tmp_path).split("\n")
    assert list(map(int, counts)) == sensor.quantise(np.tile(readings[:, None], 3))[:, 1].tolist()
    assert printed == label


ARDUINO = """
#include <stdio.h>
static unsigned long now;
static unsigned long micros() { return now += 500; }
static struct { void begin(long) {} void println(const char *text) { puts(text); } } Serial;
#include "Events.ino"
int main() { setup(); while (now < 8000000) loop(); }
"""


def test_cmake_target_links_with_arduino_sketch(tmp_path):
    require_program("cmake")
    write_export(tmp_path / "model", generate_c_files(get_activity_model(), "model"))
    sketch = (tmp_path / "model/examples/Events/Events.ino").read_text()
    (tmp_path / "Events.ino").write_text(
        sketch.replace("return NAN;", "return (channel == 2) + 0.025f * sinf(now * 1.7f);")
    )
    (tmp_path / "main.cpp").write_text(ARDUINO)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.13)\nproject(app CXX)\nadd_subdirectory(model)\n"
        "add_executable(app main.cpp)\ntarget_link_libraries(app PRIVATE kinetab::model)\n"
    )
    run_command(["cmake", "-B", "build"], tmp_path)
    run_command(["cmake", "--build", "build"], tmp_path)
    assert run_command(["build/app"], tmp_path).split() == ["rest"]


@pytest.mark.parametrize(
    ("text", "name"),
    [("My Wand-2", "my_wand_2"), ("3d", "model_3d"), ("é", "model"), ("kt", "model_kt"), ("stdint", "model_stdint")],
)
def test_any_file_name_gives_valid_identifier(text, name):
    assert make_identifier(text) == name == make_identifier(name)


def test_export_replaces_earlier_export_but_not_modified_files(tmp_path):
    write_export(tmp_path, {"a": b"1", "b": b"1"})
    write_export(tmp_path, {"a": b"2", "b": b"2"})
    (tmp_path / "b").write_text("mine")
    with pytest.raises(KinetabError, match="b was not written by an earlier export"):
        write_export(tmp_path, {"a": b"3", "b": b"3"})
    assert [(tmp_path / name).read_text() for name in "ab"] == ["2", "mine"]


def test_copied_board_files_need_no_installation(monkeypatch):
    monkeypatch.setattr(client, "PROBE_TIMEOUT_SECONDS", 60)  # the emulated board is still starting
    model = get_activity_model()
    blocks = generate_stress_blocks(model, 100)
    with start_emulator() as port:
        with open_repl(port) as repl:
            for name, content in (generate_board_files(model, "armv6m") | {"main.py": DEFAULT_MAIN}).items():
                repl.upload_file(name, content)
        with capture_log() as messages, kinetab.connect(port) as board:
            assert board.perform_handshake().is_running(model)
            assert list(board.recognise_stream(model, [blocks])) == recognise_on_host(model, [blocks])
    assert messages == []


API_DRIVER = r"""
#include <stdio.h>
#include "model.h"
static model_recognizer recognizer;
int main(void) {
    int before_reset = model_step(&recognizer);
    int self_test = model_self_test(&recognizer);
    printf("[%d,%d,%d,%d,%d,%d,%d,%lu,", before_reset, self_test, model_put(&recognizer, 0, 0, 1.0f),
           model_put(&recognizer, MODEL_CHANNELS, 0, 1.0f), model_put(&recognizer, 0, model_channels[0].rows, 1.0f),
           (int)model_get_event(&recognizer, 9999).kind, *model_label_name(0, 4) + *model_layer_name(-1),
           MODEL_MODEL_ID);
    printf("%d,%d,%d,%d]", MODEL_LAYER_STATES, MODEL_LABEL_CAFE_WALK, MODEL_LABEL_CAFE_WALK_2, MODEL_LABEL_2);
}
"""


@pytest.mark.parametrize("is_corrupt", [False, True])
def test_c_has_label_constants_status_codes_and_self_test(tmp_path, is_corrupt):
    original = get_activity_model()
    model = Model(
        compile_image(
            original.sensors, [replace(original.layers[0], labels=("café walk", "Cafe-walk", "走", "unknown"))]
        )
    )
    write_c_project(model, np.zeros(0), tmp_path, API_DRIVER)
    source = tmp_path / "src/model.c"
    if is_corrupt:
        source.write_text(source.read_text().replace("return a > b ? a : b;", "return a < b ? a : b;"))
    run_command(["gcc", *STRICT_FLAGS, "-Isrc", source, "driver.c", "-o", "driver"], tmp_path)
    expected = [-2, -3 if is_corrupt else 0, 0, -1, -1, 0, 0, int(model.id, 16), 0, 0, 1, 2]
    assert json.loads(run_command(["./driver"], tmp_path)) == expected


def test_c_files_start_with_project_licence():
    files = generate_c_files(get_activity_model(), "model")
    for name in ("src/model.h", "src/model.c"):
        comment = files[name].decode().partition("*/")[0]
        assert re.sub(r"/?\*", "", comment).split() == (ROOT / "LICENSE").read_text().split()


AVR_FLAGS = ["-mmcu=atmega1284p", "-std=gnu11", "-Os", "-Wall", "-Wextra", "-Waddr-space-convert", "-Werror"]
AVR_DRIVER = r"""
#include <avr/io.h>
#include <avr/sleep.h>
#include "model.h"
static model_recognizer recognizer;
int main(void) {
    const char *text = model_self_test(&recognizer) == MODEL_OK ? "passed\n" : "failed\n";
    UCSR0B = 1 << TXEN0;
    for (; *text; UDR0 = *text++) loop_until_bit_is_set(UCSR0A, UDRE0);
    sleep_mode(); /* with interrupts disabled, this ends the simulation */
}
"""


@pytest.mark.parametrize("name", REFERENCE_MODEL_FACTORIES)
def test_c_passes_self_test_on_avr_with_tables_in_flash(tmp_path_factory, tmp_path, name):
    require_program("avr-gcc")
    require_program("simavr")
    write_c_project(get_reference_model(tmp_path_factory, name), np.zeros(0), tmp_path, AVR_DRIVER)
    run_command(["avr-gcc", *AVR_FLAGS, "-Isrc", "src/model.c", "driver.c", "-o", "driver.elf"], tmp_path)
    table_addresses = re.findall(r"(\w+) \w kt_(?:table|data)\d", run_command(["avr-nm", "driver.elf"], tmp_path))
    assert max(int(address, 16) for address in table_addresses) < 0x800000  # where the toolchain maps RAM
    command = ["simavr", "-m", "atmega1284p", "-f", "16000000", "driver.elf"]
    assert "passed" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120).stderr


# Stand-ins for the two build systems, with the steps in which each reads a component or a module.
ESP_IDF_REQUIREMENTS_SCRIPT = """
macro(idf_component_register)
  message(STATUS "registered")
  return()
endmacro()
set(COMPONENT_DIR ${CMAKE_CURRENT_LIST_DIR}/model)
include(${COMPONENT_DIR}/CMakeLists.txt)
"""
BUILD_SYSTEM_STUBS = {
    "esp-idf": """
function(idf_component_register)
  cmake_parse_arguments(ARG "" "" "SRCS;INCLUDE_DIRS" ${ARGN})
  add_library(component STATIC ${ARG_SRCS})
  target_include_directories(component PUBLIC ${ARG_INCLUDE_DIRS})
  target_link_libraries(component PRIVATE zephyr_interface)
endfunction()
set(COMPONENT_DIR ${CMAKE_CURRENT_LIST_DIR}/model)
add_subdirectory(model)
target_link_libraries(app component)
""",
    "zephyr-module": """
macro(zephyr_library_named name)
  set(library ${name})
  add_library(${name} STATIC "")
  target_link_libraries(${name} PUBLIC zephyr_interface)
endmacro()
function(zephyr_library_sources)
  target_sources(${library} PRIVATE ${ARGN})
endfunction()
function(zephyr_include_directories)
  target_include_directories(zephyr_interface INTERFACE ${ARGN})
endfunction()
add_subdirectory(model/zephyr)
target_link_libraries(app kinetab_model)
""",
    "zephyr-subdirectory": "add_subdirectory(model)\ntarget_link_libraries(app kinetab::model)\n",
}


@pytest.mark.parametrize("build_system", BUILD_SYSTEM_STUBS)
def test_component_files_build_with_board_options(tmp_path, build_system):
    require_program("cmake")
    write_export(tmp_path / "model", generate_c_files(get_activity_model(), "model"))
    (tmp_path / "requirements.cmake").write_text(ESP_IDF_REQUIREMENTS_SCRIPT)
    assert "registered" in run_command(["cmake", "-P", "requirements.cmake"], tmp_path)
    # The link fails unless the board's option, which renames a function, reaches the model's source.
    (tmp_path / "main.c").write_text(
        '#include "model.h"\nmodel_status board_test(model_recognizer *);\n'
        "int main(void) { static model_recognizer recognizer; return board_test(&recognizer); }\n"
    )
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.13)\nproject(app C)\nadd_executable(app main.c)\n"
        "add_library(zephyr_interface INTERFACE)\n"
        "target_compile_definitions(zephyr_interface INTERFACE model_self_test=board_test)\n"
        + BUILD_SYSTEM_STUBS[build_system]
    )
    run_command(["cmake", "-B", "build"], tmp_path)
    run_command(["cmake", "--build", "build"], tmp_path)
    run_command(["build/app"], tmp_path)
