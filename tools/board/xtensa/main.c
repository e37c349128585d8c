// Mounts the ROMFS image on standard input and imports its `main` module.
#include <string.h>
#include "extmod/vfs.h"
#include "extmod/vfs_rom.h"
#include "py/cstack.h"
#include "py/gc.h"
#include "py/objarray.h"
#include "py/persistentcode.h"
#include "py/runtime.h"

enum { SYSCALL_READ = 12, SYSCALL_WRITE = 13, SYSCALL_MPROTECT = 82, SYSCALL_EXIT = 118 };
enum { STDIN = 0, STDOUT = 1, READ_WRITE_EXECUTE = 7, STACK_BYTES = 16 * 1024 };

static char heap[1024 * 1024] __attribute__((aligned(16)));
static char code_memory[256 * 1024] __attribute__((aligned(4096)));
static char file_system[8 * 1024 * 1024];

__asm__(".text\n .literal_position\n .align 4\n .global _start\n _start: addi sp, sp, -64\n call8 main");

static int make_system_call(int number, uintptr_t first, uintptr_t second, uintptr_t third) {
    register int result __asm__("a2") = number;
    register uintptr_t a6 __asm__("a6") = first, a3 __asm__("a3") = second, a4 __asm__("a4") = third;
    __asm__ volatile ("syscall" : "+r" (result) : "r" (a6), "r" (a3), "r" (a4) : "memory");
    return result;
}

static NORETURN void exit_process(int status) {
    make_system_call(SYSCALL_EXIT, status, 0, 0);
    __builtin_unreachable();
}

void abort(void) {
    exit_process(2);
}

void nlr_jump_fail(void *exception) {
    mp_obj_print_exception(&mp_plat_print, exception);
    exit_process(1);
}

mp_uint_t mp_hal_stdout_tx_strn(const char *text, size_t length) {
    return make_system_call(SYSCALL_WRITE, STDOUT, (uintptr_t)text, length);
}

void mp_hal_stdout_tx_strn_cooked(const char *text, size_t length) {
    mp_hal_stdout_tx_strn(text, length);
}

void *commit_native_code(void *code, unsigned size, void *relocations) {
    static unsigned used_bytes;
    char *target = code_memory + used_bytes;
    used_bytes += (size + 3) & ~3;
    if (used_bytes > sizeof(code_memory)) {
        m_malloc_fail(size);
    }
    if (relocations) {
        mp_native_relocate(relocations, code, (uintptr_t)target);
    }
    return memcpy(target, code, size);
}

void gc_collect(void) {
    void **stack_pointer;
    spill_register_windows();
    __asm__ volatile ("addi %0, sp, -16" : "=r" (stack_pointer));  // includes the caller's saved registers
    gc_collect_start();
    gc_collect_root(stack_pointer, (void **)MP_STATE_THREAD(stack_top) - stack_pointer);
    gc_collect_end();
}

static __attribute__((noinline)) void import_main(void) {
    size_t size = 0;
    int count;
    while ((count = make_system_call(SYSCALL_READ, STDIN, (uintptr_t)file_system + size, sizeof(file_system) - size)) > 0) {
        size += count;
    }
    mp_obj_t image = mp_obj_new_memoryview('B', size, file_system);
    mp_obj_t arguments[] = { mp_call_function_1(MP_OBJ_FROM_PTR(&mp_type_vfs_rom), image), MP_OBJ_NEW_QSTR(MP_QSTR__slash_) };
    mp_vfs_mount(2, arguments, (mp_map_t *)&mp_const_empty_map);
    mp_import_name(MP_QSTR_main, mp_const_none, MP_OBJ_NEW_SMALL_INT(0));
}

int main(void) {
    make_system_call(SYSCALL_MPROTECT, (uintptr_t)code_memory, sizeof(code_memory), READ_WRITE_EXECUTE);
    mp_cstack_init_with_sp_here(STACK_BYTES);
    gc_init(heap, heap + sizeof(heap));
    mp_init();
    import_main();
    exit_process(0);
}
