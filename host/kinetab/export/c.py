"""Generates dependency-free C99 for a model: its kernels, its tables as constants, and its memory as one struct."""

import re
import textwrap
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate, count
from pathlib import Path
from string import Template

from kinetab.errors import KinetabError, Parameter
from kinetab.model.model import Model
from kinetab.translate.to_c import translate_to_c
from kinetab_runtime import layout
from kinetab_runtime.recognizer import Recognizer

TEMPLATE_DIRECTORY = Path(__file__).parent / "templates"
TEMPLATE_NAMES = {
    "src/{name}.h": "model.h.in",
    "src/{name}.c": "model.c.in",
    "CMakeLists.txt": "CMakeLists.txt.in",
    "zephyr/CMakeLists.txt": "zephyr_CMakeLists.txt.in",
    "zephyr/module.yml": "module.yml.in",
    "library.properties": "library.properties.in",
    "examples/Events/Events.ino": "Events.ino.in",
}
# The export's directory is on the include path, so NAME.h would shadow these headers of C, POSIX, Arduino and ESP-IDF.
# `seek` would redefine SEEK_END.
RESERVED_NAMES = frozenset(
    """
    assert complex ctype errno fenv float inttypes iso646 limits locale math setjmp signal stdalign stdarg stdatomic
    stdbit stdbool stdckdint stddef stdint stdio stdlib stdnoreturn string tgmath threads time uchar wchar wctype
    alloca dirent endian fcntl features malloc memory newlib picolibc poll pthread reent sched semaphore strings syscall
    unistd arduino binary print printable spi stream wire sdkconfig autoconf seek
    """.split()  # noqa: SIM905
)
_LITERAL_SAFE_BYTE = re.compile(rb"[\w ,.()/^+-]", re.ASCII)
# Kernel functions must name the constant arrays `table` and `data`, and no other array.
_TABLE_PARAMETER = re.compile(r"\bconst (?=u?int\d+_t \*(table|data)\b)")


@dataclass
class _StageCode:
    """Lines of C, each list for one placeholder of the templates."""

    tables: list[str] = field(default_factory=list)
    members: list[str] = field(default_factory=list)
    calls: list[str] = field(default_factory=list)
    decoder_input_checksums: list[str] = field(default_factory=list)


def make_identifier(text: str) -> str:
    """Convert any text to a valid prefix for a model's C names. The prefix `kt` belongs to the kernels."""
    name = re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")
    is_valid = name[:1].isalpha() and name.partition("_")[0] != "kt" and name not in RESERVED_NAMES
    return name if is_valid else f"model_{name}".rstrip("_")


def generate_c_files(model: Model, name: str) -> dict[str, bytes]:
    """Return the contents, by path, of a directory that CMake, ESP-IDF, Zephyr and Arduino can each build."""
    if name != make_identifier(name):
        raise KinetabError(
            t"{Parameter('name', name)} is reserved or is not a lower-case C identifier; "
            t"use {Parameter('name', make_identifier(name))}"
        )
    image, code = model.image, _generate_stage_code(model)
    code.tables += [
        _format_array("uint8_t kt_layer_has_counts", (int(layer.has_counts) for layer in model.layers)),
        _format_string_array("kt_layer_names", (layer.name for layer in model.layers)),
        _format_string_array("kt_label_names", (label for layer in model.layers for label in layer.labels)),
        _format_array("int32_t kt_label_offsets", accumulate((len(layer.labels) for layer in model.layers), initial=0)),
    ]
    queue_offset = layout.STATUS_OFFSET + len(model.layers) * layout.STATUS_WORDS
    # A flush ends every ongoing event, so the queue's capacity bounds their number. Other layers have at most one.
    has_rules = any(layer.kind == "rules" for layer in model.layers)
    layer_constants, label_constants = _format_enum_constants(model, name.upper())
    fields = {key: value for key, value in vars(layout).items() if key.isupper()}
    fields |= {key: "\n".join(lines) for key, lines in vars(code).items()}
    fields |= {
        "name": name,
        "NAME": name.upper(),
        "license": "/* " + "\n * ".join(_read_template("LICENSE.in").splitlines()).replace(" \n", "\n") + "\n */",
        "model_id": model.id,
        "kernels": _TABLE_PARAMETER.sub("const KT_FLASH ", translate_to_c(model.stage_kinds)),
        "channels": "\n".join(_format_channels(model)),
        "layer_constants": layer_constants,
        "label_constants": label_constants,
        "channel_count": sum(len(sensor.channels) for sensor in model.sensors),
        "layer_count": len(model.layers),
        "block_words": image.block_words,
        "bus_words": image.bus_words,
        "queue_offset": queue_offset,
        "max_ongoing_events": (image.bus_words - queue_offset) // layout.EVENT_WORDS
        if has_rules
        else len(model.layers),
        "step_ticks": image.step_ticks,
        "step_seconds": repr(float(model.step)),
        "tick_seconds": repr(float(model.tick)),
        "self_test_steps": image.self_test_steps,
        "self_test_checksum": f"0x{image.self_test_checksum:08X}",
    }
    return {
        path.format(name=name): Template(_read_template(template_name)).substitute(fields).encode()
        for path, template_name in TEMPLATE_NAMES.items()
    }


def _read_template(name: str) -> str:
    return (TEMPLATE_DIRECTORY / name).read_text()


def _generate_stage_code(model: Model) -> _StageCode:
    """Connect the stages' arrays exactly as the runtime's `Recognizer` does."""
    recognizer, code = Recognizer(model.image), _StageCode()
    kinds = [stage.kind for layer in model.layers for stage in layer.stages]
    expressions = {id(recognizer.block): "recognizer->block"}  # the C expression for each array
    for index, (kind, call) in enumerate(zip(kinds, recognizer.calls, strict=True)):
        _, table, data, state, work, source, target, row_count = call
        code.tables.append(_format_array(f"KT_FLASH int16_t kt_table{index}", table))
        code.tables.append(_format_array(f"KT_FLASH uint8_t kt_data{index}", data))
        for member, values in (("state", state), ("work", work), ("rows", target)):
            if id(values) not in expressions:
                code.members.append(f"        int{8 * values.itemsize}_t {member}{index}[{max(1, len(values))}];")
                expressions[id(values)] = f"recognizer->stages.{member}{index}"
        arguments = [f"kt_table{index}", f"kt_data{index}"]
        arguments += [expressions[id(values)] for values in (state, work, source, target)]
        arguments += ["recognizer->bus", f"is_flush ? -1 : {row_count or 'row_count'}"]
        code.calls.append(f"    row_count = kt_{kind}_run({', '.join(arguments)});")
        if not table[layout.TARGET_WIDTH]:
            checksum = f"kt_add_rows_to_crc(crc, {expressions[id(source)]}, {len(source)})"
            code.decoder_input_checksums.append(f"        crc = {checksum};")
    return code


def _format_enum_constants(model: Model, prefix: str) -> tuple[str, str]:
    """Return the bodies of the enums of layers and of labels. With several layers, a label's name has its layer's."""
    used_names: set[str] = set()

    def format_constant(group: str, text: str, value: int) -> str:
        without_accents = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
        stem = "_".join([prefix, group, *(re.findall(r"[A-Z0-9]+", without_accents.upper()) or [str(value)])])
        candidates = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
        name = next(candidate for candidate in candidates if candidate not in used_names)
        used_names.add(name)
        return f"    {name} = {value}"

    layers = [format_constant("LAYER", layer.name, index) for index, layer in enumerate(model.layers)]
    labels = [
        format_constant("LABEL", f"{layer.name} {label}" if len(model.layers) > 1 else label, index)
        for layer in model.layers
        for index, label in enumerate(layer.labels)
    ]
    return ",\n".join(layers), ",\n".join(labels)


def _format_string(text: str) -> str:
    """Escape all but plain characters, so that no text can end the literal or form a trigraph."""
    characters = (chr(byte) if _LITERAL_SAFE_BYTE.match(bytes([byte])) else f"\\{byte:03o}" for byte in text.encode())
    return f'"{"".join(characters)}"'


def _format_array(declaration: str, values: Iterable[int]) -> str:
    rows = textwrap.fill(", ".join(map(str, values)) or "0", 116, initial_indent="    ", subsequent_indent="    ")
    return f"static const {declaration}[] = {{\n{rows}\n}};"


def _format_string_array(name: str, texts: Iterable[str]) -> str:
    rows = "".join(f"    {_format_string(text)},\n" for text in texts)
    return f"static const char *const {name}[] = {{\n{rows}}};"


def _format_channels(model: Model) -> Iterator[str]:
    for sensor, image_sensor in zip(model.sensors, model.image.sensors, strict=True):
        for column, channel in enumerate(sensor.channels):
            names = ", ".join(map(_format_string, (sensor.name, channel.name, channel.unit)))
            scale = ", ".join(f"{value:.9e}f" for value in (float(sensor.rate), channel.offset, channel.gain))
            position = f"{image_sensor.block_offset + column}, {len(sensor.channels)}, {image_sensor.rows_per_step}"
            yield f"    {{{names}, {scale}, {position}}},"
