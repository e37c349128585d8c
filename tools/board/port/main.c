// Start-up of a MicroPython board for QEMU's MPS2 machine.
#include <string.h>
#include "py/gc.h"
#include "py/mphal.h"
#include "py/runtime.h"
#include "py/cstack.h"
#include "shared/readline/readline.h"
#include "shared/runtime/gchelper.h"
#include "shared/runtime/pyexec.h"

#define STACK_BYTES (8 * 1024)  // as on a Pico
#define CCR REGISTER(0xE000ED14)

extern char _sdata[], _edata[], _sidata[], _sbss[], _ebss[], _estack[], heap_start[];
extern uint32_t heap_bytes;

void gc_collect(void) {
    gc_collect_start();
    gc_helper_collect_regs_and_stack();
    gc_collect_end();
}

static NORETURN void halt_on_fault(void) {
    mp_hal_stdout_tx_str("\r\nHARD FAULT\r\n");
    for (;;) {
        __asm volatile ("wfi");
    }
}

void nlr_jump_fail(void *value) {
    halt_on_fault();
}

static void run_until_soft_reset(void) {
    pyexec_file_if_exists("boot.py");
    if (pyexec_mode_kind == PYEXEC_MODE_FRIENDLY_REPL && (pyexec_file_if_exists("main.py") & PYEXEC_FORCED_EXIT)) {
        return;
    }
    while (!(pyexec_mode_kind == PYEXEC_MODE_RAW_REPL ? pyexec_raw_repl() : pyexec_friendly_repl())) {
    }
}

void reset(void) {
    CCR |= 1 << 3;  // QEMU's core is an M3; a Cortex-M0+ faults on unaligned access
    memcpy(_sdata, _sidata, _edata - _sdata);
    memset(_sbss, 0, _ebss - _sbss);
    clock_init();
    serial_init();
    for (;;) {
        mp_cstack_init_with_top(_estack, STACK_BYTES);
        gc_init(heap_start, heap_start + heap_bytes);
        mp_init();
        mp_obj_list_append(mp_sys_path, MP_OBJ_NEW_QSTR(qstr_from_str("/lib")));
        readline_init0();
        mount_file_system();
        run_until_soft_reset();
        timer_stop();
        mp_hal_stdout_tx_str("MPY: soft reboot\r\n");
        gc_sweep_all();
        mp_deinit();
    }
}

const void *const vectors[32] __attribute__((section(".vectors"))) = {
    _estack, reset, [2 ... 6] = halt_on_fault,
    [15] = timer_interrupt,
    [16 + IRQ_RECEIVED] = serial_interrupt,
    [16 + IRQ_SENT] = serial_interrupt,
    [16 + IRQ_CLOCK] = clock_interrupt,
    [16 + IRQ_ALARM] = alarm_interrupt,
};
