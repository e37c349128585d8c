"""The C compiler command for each architecture, as Debian packages them."""

from pathlib import Path

ESP32_OPCODES = Path(__file__).with_name("esp32_opcodes.s")
# ARMv6-M cannot compute in its high registers, and moving values through them costs more than the stack does.
_LOW_REGISTERS_ONLY = [f"-ffixed-{name}" for name in ("r8", "r9", "r10", "r11", "ip")]

COMPILERS = {
    "armv6m": ["arm-none-eabi-gcc", "-mthumb", "-mcpu=cortex-m0plus", *_LOW_REGISTERS_ONLY],
    "armv7m": ["arm-none-eabi-gcc", "-mthumb", "-mcpu=cortex-m3"],
    "rv32imc": ["riscv64-unknown-elf-gcc", "-march=rv32imc", "-mabi=ilp32", "-mno-relax", "--specs=picolibc.specs"],
    # The working directory must contain a copy of ESP32_OPCODES.
    "xtensawin": [
        *("xtensa-lx106-elf-gcc", "-mabi=windowed", "-isystem/usr/lib/xtensa-lx106-elf/include"),
        f"-Wa,--no-target-align,{ESP32_OPCODES.name}",
    ],
    "x64": ["gcc", "-fno-stack-protector", "-U_FORTIFY_SOURCE", "-fno-tree-vectorize"],
}
