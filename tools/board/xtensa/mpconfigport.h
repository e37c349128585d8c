#include <stdint.h>

#define MICROPY_CONFIG_ROM_LEVEL MICROPY_CONFIG_ROM_LEVEL_EXTRA_FEATURES
#define MICROPY_ENABLE_GC 1
#define MICROPY_LONGINT_IMPL MICROPY_LONGINT_IMPL_MPZ
#define MICROPY_USE_INTERNAL_ERRNO 1
#define MICROPY_VFS 1
#define MICROPY_VFS_ROM 1
#define MICROPY_VFS_ROM_IOCTL 0
#define MICROPY_READER_VFS 1
#define MICROPY_PY_BINASCII_CRC32 1

// As in the esp32 port: native code is relocated and then copied to executable memory.
#define MICROPY_EMIT_XTENSAWIN 1
#define MICROPY_PERSISTENT_CODE_LOAD 1
#define MICROPY_NLR_SETJMP 1
void *commit_native_code(void *code, unsigned size, void *relocations);
#define MP_PLAT_COMMIT_EXEC commit_native_code

// There is no console input, and the toolchain has no floating-point library for this calling convention.
#define MICROPY_HELPER_REPL 0
#define MICROPY_KBD_EXCEPTION 0
#define MICROPY_PY_BUILTINS_HELP 0
#define MICROPY_PY_BUILTINS_INPUT 0
#define MICROPY_PY_SYS_PS1_PS2 0
#define MICROPY_PY_SYS_STDFILES 0
#define MICROPY_PY_BUILTINS_COMPLEX 0
#define MICROPY_PY_UCTYPES 0

#define MICROPY_BANNER_MACHINE "qemu-xtensa"
#define MICROPY_MPHALPORT_H <stdint.h>
#define MP_STATE_PORT MP_STATE_VM
#define MP_SSIZE_MAX INT32_MAX
#define alloca __builtin_alloca

typedef int mp_int_t;
typedef unsigned mp_uint_t;
typedef long mp_off_t;
