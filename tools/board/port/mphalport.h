// Declarations that the files of this port share.
#include <stdbool.h>
#include "shared/runtime/interrupt_char.h"

#define mp_hal_pin_obj_t int
#define REGISTER(address) (*(volatile uint32_t *)(address))
#define NVIC_ENABLE REGISTER(0xE000E100)
#define FOREVER UINT64_MAX

#define FUNCTION(name, object) { MP_ROM_QSTR(name), MP_ROM_PTR(&object) }
#define CONSTANT(name, value) { MP_ROM_QSTR(name), MP_ROM_INT(value) }
#define MODULE(module, table) \
    static MP_DEFINE_CONST_DICT(module##_globals, table); \
    const mp_obj_module_t module = { { &mp_type_module }, (mp_obj_dict_t *)&module##_globals }

enum { IRQ_RECEIVED = 0, IRQ_SENT = 1, IRQ_CLOCK = 8, IRQ_ALARM = 9 };

void serial_init(void);
void serial_interrupt(void);

void clock_init(void);
void clock_interrupt(void);
void alarm_interrupt(void);
uint64_t read_clock_us(void);
// Interrupt handlers set this, so that an interrupt just before `wait_for_interrupt` also ends the wait.
extern volatile bool interrupt_occurred;
void wait_for_interrupt(uint64_t deadline_us);
#define MICROPY_INTERNAL_WFE(ms) wait_for_interrupt((int)(ms) < 0 ? FOREVER : read_clock_us() + (ms) * 1000ull)

void timer_interrupt(void);
void timer_stop(void);
void mount_file_system(void);
