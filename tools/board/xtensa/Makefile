# MicroPython's core with the ESP32's native emitter and calling convention, as a Linux program for qemu-xtensa.
# tools/board/qemu.py runs: make MPY=<MicroPython sources> XTENSA_FLAGS=<compiler flags>
CROSS_COMPILE = xtensa-lx106-elf-
include $(MPY)/py/mkenv.mk
include $(TOP)/py/py.mk

CFLAGS += $(XTENSA_FLAGS) -I. -I$(TOP) -I$(BUILD) -std=gnu99 -Os -DNDEBUG -fno-builtin-printf -U_FORTIFY_SOURCE
CFLAGS += -mtext-section-literals -Wa,--auto-litpools -ffunction-sections -fno-tree-loop-distribute-patterns

SRC_C = main.c toolchain_support.c shared/libc/string0.c shared/libc/printf.c lib/uzlib/crc32.c
SRC_C += $(addprefix extmod/,modbinascii.c vfs.c vfs_reader.c vfs_rom.c vfs_rom_file.c)
SRC_QSTR += $(SRC_C)
OBJ = $(PY_CORE_O) $(addprefix $(BUILD)/,$(SRC_C:.c=.o))

$(BUILD)/firmware.elf: $(OBJ)
	$(LD) --no-relax --gc-sections -o $@ $^

include $(TOP)/py/mkrules.mk
