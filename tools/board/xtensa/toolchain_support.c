// The parts of libgcc and the C library that MicroPython needs, for the windowed calling convention.
#include <stdint.h>
#include "setjmp.h"

#define DEFINE_DIVISION(function, instruction) \
    int function(int dividend, int divisor) { \
        __asm__(instruction " %0, %0, %1" : "+r" (dividend) : "r" (divisor)); \
        return dividend; \
    }
DEFINE_DIVISION(__udivsi3, "quou")
DEFINE_DIVISION(__divsi3, "quos")
DEFINE_DIVISION(__umodsi3, "remu")
DEFINE_DIVISION(__modsi3, "rems")

uint64_t __umulsidi3(uint32_t left, uint32_t right) {
    uint64_t product = 0;
    for (uint64_t addend = left; right; right >>= 1, addend += addend) {
        product += right & 1 ? addend : 0;
    }
    return product;
}

// Each call takes 8 of at most 64 physical registers, so after 8 nested calls all earlier windows have overflowed.
static __attribute__((noinline)) void nest_calls(int depth) {
    if (depth) {
        nest_calls(depth - 1);
    }
    __asm__ volatile ("" ::: "memory");  // prevents a tail call
}

void spill_register_windows(void) {
    nest_calls(8);
}

// A function's a0 to a3 are saved just below its callee's stack pointer, and its a4 to a7 in the second save area
// below its caller's stack pointer.
#define SAVE_AREAS(stack_pointer) ((volatile save_area_t *)(stack_pointer))
// Structure assignment would call memcpy, which could overwrite the save areas.
#define COPY_AREA(target, source) \
    for (int index = 0; index < 4; index++) ((void *volatile *)&(target))[index] = ((void *volatile *)&(source))[index]

int setjmp(jmp_buf context) {
    void *stack_pointer;
    spill_register_windows();
    __asm__ volatile ("mov %0, sp\n mov %1, a0" : "=r" (stack_pointer), "=r" (context->return_address));
    COPY_AREA(context->caller_low, SAVE_AREAS(stack_pointer)[-1]);
    COPY_AREA(context->grandcaller_low, SAVE_AREAS(context->caller_low.stack_pointer)[-1]);
    COPY_AREA(context->caller_high, SAVE_AREAS(context->grandcaller_low.stack_pointer)[-2]);
    return 0;
}

// Returns as if from setjmp: the window underflow then reloads the registers of setjmp's caller.
void longjmp(jmp_buf context, int value) {
    void *stack_pointer;
    spill_register_windows();
    __asm__ volatile ("mov %0, sp" : "=r" (stack_pointer));
    COPY_AREA(SAVE_AREAS(stack_pointer)[-1], context->caller_low);
    COPY_AREA(SAVE_AREAS(context->caller_low.stack_pointer)[-1], context->grandcaller_low);
    COPY_AREA(SAVE_AREAS(context->grandcaller_low.stack_pointer)[-2], context->caller_high);
    __asm__ volatile ("mov a0, %0\n mov a2, %1\n retw" : : "r" (context->return_address), "r" (value) : "memory");
    __builtin_unreachable();
}
