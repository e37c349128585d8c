// Replaces the C library's header, whose implementation is for the ESP8266's calling convention.
#pragma once

// Four registers of one function, which a register window overflow has stored on the stack.
typedef struct {
    void *return_address, *stack_pointer, *others[2];
} save_area_t;

typedef struct {
    void *return_address;
    save_area_t caller_low, caller_high, grandcaller_low;
} jmp_buf[1];

__attribute__((returns_twice)) int setjmp(jmp_buf context);
__attribute__((noreturn)) void longjmp(jmp_buf context, int value);
// Stores the registers of all calling functions on the stack.
void spill_register_windows(void);
