// A stock Cortex-M configuration, with only the extension modules that the Makefile lists.
#include <alloca.h>
#include <stdint.h>

#define MICROPY_CONFIG_ROM_LEVEL (MICROPY_CONFIG_ROM_LEVEL_EXTRA_FEATURES)
#define MICROPY_ENABLE_GC 1
#define MICROPY_PERSISTENT_CODE_LOAD 1
#define MICROPY_VFS 1
#define MICROPY_VFS_LFS2 1
#define MICROPY_READER_VFS 1
#define MICROPY_ENABLE_FINALISER 1
#define MICROPY_PY_OS_SYNC 1
#define MICROPY_PY_TIME_TIME_TIME_NS 1
#define mp_time_time_get() mp_obj_new_int(read_clock_us() / 1000000)
#define MICROPY_EMIT_THUMB 1
#define MICROPY_EMIT_INLINE_THUMB 1
#define MICROPY_EMIT_THUMB_ARMV7M 0
#define MICROPY_HW_MCU_NAME "Cortex-M0+"
#define MICROPY_EMIT_INLINE_THUMB_FLOAT 0
#define MICROPY_MAKE_POINTER_CALLABLE(p) ((void *)((mp_uint_t)(p) | 1))
#define MICROPY_LONGINT_IMPL MICROPY_LONGINT_IMPL_MPZ
#define MICROPY_FLOAT_IMPL MICROPY_FLOAT_IMPL_FLOAT
#define MICROPY_PY_MATH_SPECIAL_FUNCTIONS 0
#define MICROPY_PY_UCTYPES 0
#define MICROPY_USE_INTERNAL_ERRNO 1
#define MICROPY_USE_INTERNAL_PRINTF 1
#define MICROPY_HW_BOARD_NAME "emulated board"
#define MICROPY_PY_SYS_PLATFORM "qemu"
#define MP_STATE_PORT MP_STATE_VM
#define MP_SSIZE_MAX 0x7fffffff
#define UINT_FMT "%lu"
#define INT_FMT "%ld"

typedef int32_t mp_int_t;
typedef uint32_t mp_uint_t;
typedef long mp_off_t;
