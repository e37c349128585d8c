"""Compiles one kernel's C source and links it as a native .mpy module."""

import shutil
import sys
import tempfile
from pathlib import Path

from kinetab.translate.source import read_kernel
from kinetab.translate.to_c import format_c_signature, translate_to_c
from tools.board.sources import fetch_micropython_sources, run_tool
from tools.board.toolchains import COMPILERS, ESP32_OPCODES

# A native module has no C library and no libgcc, so nothing may compile to a call into them.
FLAGS = [
    *("-std=c99", "-O2", "-Wall", "-Werror", "-fpic", "-fno-common", "-ffreestanding", "-fno-jump-tables"),
    *("-fno-tree-loop-distribute-patterns", "-DNDEBUG", "-DNO_QSTR", "-DMICROPY_ENABLE_DYNRUNTIME"),
    *("-DMP_CONFIGFILE=<config.h>", "-DMICROPY_FLOAT_IMPL=MICROPY_FLOAT_IMPL_NONE"),
]
# Replaces the generated C's arithmetic where the compiler would call libgcc.
DIVISION = """\
#ifdef __ARM_ARCH_6M__
static __attribute__((noinline, unused)) unsigned divide(unsigned a, unsigned b) {
    unsigned bit = 1, quotient = 0;
    while (b < a) { b <<= 2; bit <<= 2; }
    for (; bit; b >>= 1, bit >>= 1) if (a >= b) { a -= b; quotient |= bit; }
    return quotient;
}
#define KT_DIVIDE(a, b) divide(a, b)
#elif defined(__XTENSA__)
#define KT_DIVIDE(a, b) ({ unsigned quotient; __asm__("quou %0, %1, %2" : "=r"(quotient) : "r"(a), "r"(b)); quotient; })
#endif
"""
GLUE = """\
#include "py/dynruntime.h"
#include "py/objarray.h"
{signature};
// Arguments are arrays and bytearrays, never memoryviews. The buffer protocol would cost 80 instructions for each.
#define get_address(values) (((mp_obj_array_t *)MP_OBJ_TO_PTR(values))->items)
static mp_obj_t run(size_t n_args, const mp_obj_t *args) {{
    return MP_OBJ_NEW_SMALL_INT({call});
}}
static MP_DEFINE_CONST_FUN_OBJ_VAR_BETWEEN(run_object, {count}, {count}, run);
mp_obj_t mpy_init(mp_obj_fun_bc_t *self, size_t n_args, size_t n_kw, mp_obj_t *args) {{
    MP_DYNRUNTIME_INIT_ENTRY
    mp_store_global(MP_QSTR_run, MP_OBJ_FROM_PTR(&run_object));
    mp_store_global(MP_QSTR_BUILD, MP_OBJ_NEW_QSTR(MP_QSTR_native));
    MP_DYNRUNTIME_INIT_EXIT
}}
"""


def _generate_glue(kind: str) -> str:
    functions = read_kernel(kind)
    entry = functions[f"{kind}_run"]
    arguments = [
        f"MP_OBJ_SMALL_INT_VALUE(args[{index}])"
        if type_ == "int"
        else f"get_address(args[{index}])"
        if name in entry.find_loaded_names()
        else "0"
        for index, (name, type_) in enumerate(entry.arguments.items())
    ]
    call = f"kt_{entry.name}({', '.join(arguments)})"
    return GLUE.format(signature=format_c_signature(entry, functions), call=call, count=len(arguments))


def build_native_module(kind: str, architecture: str) -> bytes:
    sources = fetch_micropython_sources()
    linker = [sys.executable, str(sources / "tools" / "mpy_ld.py"), "--arch", architecture]
    with tempfile.TemporaryDirectory() as directory:
        shutil.copy(ESP32_OPCODES, directory)
        Path(directory, "glue.c").write_text(_generate_glue(kind))
        Path(directory, "kernel.c").write_text(DIVISION + translate_to_c([kind], entry_linkage="extern"))
        for command in (
            [*linker, "--preprocess", "-o", "config.h", "glue.c"],
            [*COMPILERS[architecture], *FLAGS, "-I.", f"-I{sources}", "-c", "glue.c", "kernel.c"],
            # The glue is linked first, because on ARMv6-M the entry point must be within 2 kB of the module's start.
            [*linker, "--qstrs", "config.h", "-o", f"{kind}.mpy", "glue.o", "kernel.o"],
        ):
            run_tool(*command, directory=Path(directory))
        return Path(directory, f"{kind}.mpy").read_bytes()
