// `machine`: resets, idling and one periodic timer. The board has no pins.
#include "py/mphal.h"
#include "py/runtime.h"
#include "shared/runtime/pyexec.h"

#define SYSTICK_CONTROL REGISTER(0xE000E010)
#define SYSTICK_RELOAD REGISTER(0xE000E014)
#define COUNTS_PER_MS 25000

enum { ONE_SHOT, PERIODIC };

MP_REGISTER_ROOT_POINTER(mp_obj_t timer_callback);
static const mp_obj_base_t timer;
static mp_int_t timer_mode, timer_period_ms, timer_elapsed_ms;

void timer_stop(void) {
    SYSTICK_CONTROL = 0;
}

void timer_interrupt(void) {
    if (++timer_elapsed_ms >= timer_period_ms) {
        timer_elapsed_ms = 0;
        interrupt_occurred = true;
        mp_sched_schedule(MP_STATE_PORT(timer_callback), MP_OBJ_FROM_PTR(&timer));
        if (timer_mode == ONE_SHOT) {
            timer_stop();
        }
    }
}

static mp_obj_t timer_init(size_t count, const mp_obj_t *args, mp_map_t *keywords) {
    static const mp_arg_t allowed[] = {
        { MP_QSTR_mode, MP_ARG_KW_ONLY | MP_ARG_INT, { .u_int = PERIODIC } },
        { MP_QSTR_period, MP_ARG_KW_ONLY | MP_ARG_INT, { .u_int = 1000 } },
        { MP_QSTR_freq, MP_ARG_KW_ONLY | MP_ARG_INT, { .u_int = 0 } },
        { MP_QSTR_callback, MP_ARG_KW_ONLY | MP_ARG_OBJ | MP_ARG_REQUIRED, { .u_obj = MP_OBJ_NULL } },
    };
    mp_arg_val_t given[MP_ARRAY_SIZE(allowed)];
    mp_arg_parse_all(0, NULL, keywords, MP_ARRAY_SIZE(allowed), allowed, given);
    timer_mode = given[0].u_int;
    timer_period_ms = given[2].u_int ? 1000 / given[2].u_int : given[1].u_int;
    timer_elapsed_ms = 0;
    MP_STATE_PORT(timer_callback) = given[3].u_obj;
    SYSTICK_RELOAD = COUNTS_PER_MS - 1;
    SYSTICK_CONTROL = 7;
    return mp_const_none;
}
static MP_DEFINE_CONST_FUN_OBJ_KW(timer_init_obj, 1, timer_init);

static mp_obj_t timer_deinit(mp_obj_t self) {
    timer_stop();
    return mp_const_none;
}
static MP_DEFINE_CONST_FUN_OBJ_1(timer_deinit_obj, timer_deinit);

static mp_obj_t timer_new(const mp_obj_type_t *type, size_t count, size_t keyword_count, const mp_obj_t *args) {
    if (keyword_count) {
        mp_map_t keywords;
        mp_map_init_fixed_table(&keywords, keyword_count, args + count);
        timer_init(0, NULL, &keywords);
    }
    return MP_OBJ_FROM_PTR(&timer);
}

static const mp_rom_map_elem_t timer_table[] = {
    FUNCTION(MP_QSTR_init, timer_init_obj),
    FUNCTION(MP_QSTR_deinit, timer_deinit_obj),
    CONSTANT(MP_QSTR_ONE_SHOT, ONE_SHOT),
    CONSTANT(MP_QSTR_PERIODIC, PERIODIC),
};
static MP_DEFINE_CONST_DICT(timer_locals, timer_table);
static MP_DEFINE_CONST_OBJ_TYPE(timer_type, MP_QSTR_Timer, MP_TYPE_FLAG_NONE, make_new, timer_new, locals_dict, &timer_locals);
static const mp_obj_base_t timer = { &timer_type };

static mp_obj_t soft_reset(void) {
    mp_raise_type(&mp_type_SystemExit);
}
static MP_DEFINE_CONST_FUN_OBJ_0(soft_reset_obj, soft_reset);

// The file system is in RAM and must survive, so this differs from a soft reset only in leaving the raw REPL.
static mp_obj_t hard_reset(void) {
    pyexec_mode_kind = PYEXEC_MODE_FRIENDLY_REPL;
    return soft_reset();
}
static MP_DEFINE_CONST_FUN_OBJ_0(hard_reset_obj, hard_reset);

static mp_obj_t idle(void) {
    wait_for_interrupt(read_clock_us() + 1000);
    return mp_const_none;
}
static MP_DEFINE_CONST_FUN_OBJ_0(idle_obj, idle);

static const mp_rom_map_elem_t machine_table[] = {
    FUNCTION(MP_QSTR_Timer, timer_type),
    FUNCTION(MP_QSTR_idle, idle_obj),
    FUNCTION(MP_QSTR_reset, hard_reset_obj),
    FUNCTION(MP_QSTR_soft_reset, soft_reset_obj),
};
MODULE(machine_module, machine_table);
MP_REGISTER_EXTENSIBLE_MODULE(MP_QSTR_machine, machine_module);
