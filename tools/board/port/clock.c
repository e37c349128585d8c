// The clock. Under "-icount shift=0" an instruction takes one nanosecond, so ticks_cpu counts instructions.
// While the processor is halted, the clock follows the host's.
#include "py/mphal.h"
#include "py/runtime.h"

#define CLOCK 0x40000000
#define ALARM 0x40001000
#define CONTROL(timer) REGISTER(timer)
#define VALUE(timer) REGISTER(timer + 4)
#define RELOAD(timer) REGISTER(timer + 8)
#define EXPIRED(timer) REGISTER(timer + 12)
#define RUN_AND_INTERRUPT 9
#define COUNTS_PER_US 25
#define INSTRUCTIONS_PER_COUNT 40
#define MAX_SLEEP_US 60000000

volatile bool interrupt_occurred;
static volatile uint32_t clock_wraps;
static uint64_t skipped_us;

void clock_init(void) {
    RELOAD(CLOCK) = UINT32_MAX;
    CONTROL(CLOCK) = RUN_AND_INTERRUPT;
    NVIC_ENABLE = 1 << IRQ_CLOCK | 1 << IRQ_ALARM;
}

void clock_interrupt(void) {
    EXPIRED(CLOCK) = 1;
    clock_wraps++;
}

void alarm_interrupt(void) {
    CONTROL(ALARM) = 0;
    EXPIRED(ALARM) = 1;
}

static uint64_t read_clock_counts(void) {
    uint32_t wraps, counts;
    do {
        wraps = clock_wraps;
        counts = -VALUE(CLOCK);  // it counts down, and interrupts on reaching zero
    } while (wraps != clock_wraps);
    return (uint64_t)wraps << 32 | counts;
}

uint64_t read_clock_us(void) {
    return read_clock_counts() / COUNTS_PER_US + skipped_us;
}

void wait_for_interrupt(uint64_t deadline_us) {
    uint64_t now_us = deadline_us == FOREVER ? 0 : read_clock_us();
    __asm volatile ("cpsid i");
    if (now_us < deadline_us && !interrupt_occurred) {
        if (deadline_us != FOREVER) {
            RELOAD(ALARM) = MIN(deadline_us - now_us, MAX_SLEEP_US) * COUNTS_PER_US;
            CONTROL(ALARM) = RUN_AND_INTERRUPT;
        }
        __asm volatile ("wfi");
    }
    interrupt_occurred = false;
    __asm volatile ("cpsie i");
}

static void delay_us(uint64_t duration_us) {
    uint64_t deadline_us = read_clock_us() + duration_us;
    do {
        mp_handle_pending(true);
        wait_for_interrupt(deadline_us);
    } while (read_clock_us() < deadline_us);
}

void mp_hal_delay_ms(mp_uint_t ms) { delay_us(ms * 1000ull); }
void mp_hal_delay_us(mp_uint_t us) { delay_us(us); }
mp_uint_t mp_hal_ticks_ms(void) { return read_clock_us() / 1000; }
mp_uint_t mp_hal_ticks_us(void) { return read_clock_us(); }
mp_uint_t mp_hal_ticks_cpu(void) { return -VALUE(CLOCK) * INSTRUCTIONS_PER_COUNT; }
uint64_t mp_hal_time_ns(void) { return read_clock_us() * 1000; }

// No real board has this function. Tests use it to reach the wraparound of ticks_ms, twelve days after power-up.
static mp_obj_t skip_ms(mp_obj_t ms) {
    skipped_us += mp_obj_get_int(ms) * 1000ull;
    return mp_const_none;
}
static MP_DEFINE_CONST_FUN_OBJ_1(skip_ms_obj, skip_ms);

static const mp_rom_map_elem_t emulator_table[] = { FUNCTION(MP_QSTR_skip_ms, skip_ms_obj) };
MODULE(emulator_module, emulator_table);
MP_REGISTER_MODULE(MP_QSTR_emulator, emulator_module);
