# A board for QEMU's MPS2 machine. Only the drivers are ours; all modules except `machine` are MicroPython's.
# tools/board/emulator.py runs: make MPY=<MicroPython sources> BUILD=<directory>
CROSS_COMPILE = arm-none-eabi-
include $(MPY)/py/mkenv.mk
include $(TOP)/py/py.mk

CFLAGS += -I. -I$(TOP) -I$(BUILD) -mthumb -mcpu=cortex-m0plus -Os -DNDEBUG -Wall -ffunction-sections -fdata-sections
CFLAGS += $(addprefix -DLFS2_NO_,MALLOC DEBUG WARN ERROR ASSERT) -DFFCONF_H='"lib/oofatfs/ffconf.h"'

RUNTIME = pyexec.c stdout_helpers.c sys_stdio_mphal.c interrupt_char.c gchelper_native.c
MODULES = modbinascii.c modos.c modselect.c modtime.c modvfs.c vfs.c vfs_blockdev.c vfs_lfs.c vfs_reader.c
SRC_C = $(wildcard *.c) $(addprefix shared/runtime/,$(RUNTIME)) $(addprefix extmod/,$(MODULES))
SRC_C += shared/readline/readline.c shared/libc/printf.c shared/timeutils/timeutils.c
LIBRARIES = lib/littlefs/lfs2.c lib/littlefs/lfs2_util.c lib/uzlib/crc32.c
SRC_QSTR += $(SRC_C)
OBJ = $(PY_CORE_O) $(addprefix $(BUILD)/,$(SRC_C:.c=.o) $(LIBRARIES:.c=.o) shared/runtime/gchelper_thumb1.o)

$(BUILD)/firmware.elf: $(OBJ)
	$(CC) $(CFLAGS) -nostartfiles --specs=nano.specs --specs=nosys.specs -Tlink.ld -Wl,--gc-sections -o $@ $^ -lm

include $(TOP)/py/mkrules.mk
