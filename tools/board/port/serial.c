// The REPL's serial line. Like USB, it blocks the sender while its buffer is full, and drops output that the host has
// not read for half a second.
#include "py/mphal.h"
#include "py/runtime.h"
#include "py/stream.h"

#define UART_DATA REGISTER(0x40004000)
#define UART_STATE REGISTER(0x40004004)
#define UART_CONTROL REGISTER(0x40004008)
#define UART_CLEAR REGISTER(0x4000400C)
#define UART_DIVIDER REGISTER(0x40004010)
#define WRITE_TIMEOUT_US 500000

enum { SYS_OPEN = 1, SYS_READ = 6 };

static uintptr_t terminal;  // QEMU's standard input, which emulator.py connects to the same terminal as the UART
static volatile uint8_t received[256];
static volatile unsigned received_in, received_out;

static bool is_readable(void) {
    return received_in != received_out;
}

static bool is_writable(void) {
    return !(UART_STATE & 1);
}

static uintptr_t call_semihosting(uintptr_t operation, uintptr_t first, const void *second, uintptr_t third) {
    uintptr_t arguments[] = { first, (uintptr_t)second, third };
    register uintptr_t r0 __asm("r0") = operation;
    register uintptr_t *r1 __asm("r1") = arguments;
    __asm volatile ("bkpt 0xab" : "+r" (r0) : "r" (r1) : "memory");
    return r0;
}

void serial_init(void) {
    terminal = call_semihosting(SYS_OPEN, (uintptr_t)":tt", NULL, 3);
    UART_DIVIDER = 16;
    UART_CONTROL = 15;  // send, receive, and an interrupt for each
    NVIC_ENABLE = 1 << IRQ_RECEIVED | 1 << IRQ_SENT;
}

void serial_interrupt(void) {
    UART_CLEAR = 3;
    interrupt_occurred = true;
    while (received_in - received_out < sizeof received && (UART_STATE & 2)) {
        // QEMU's UART delivers one byte per iteration of its main loop, about 16 kB/s. It does not read the terminal
        // while it holds a byte, so the following bytes can be read directly, in order, by semihosting.
        uint8_t bytes[sizeof received];
        size_t free_bytes = sizeof received - (received_in - received_out) - 1;
        size_t count = 1 + free_bytes - call_semihosting(SYS_READ, terminal, bytes + 1, free_bytes);
        bytes[0] = UART_DATA;
        for (size_t i = 0; i < count; i++) {
            if (bytes[i] == mp_interrupt_char) {
                mp_sched_keyboard_interrupt();
            } else {
                received[received_in++ % sizeof received] = bytes[i];
            }
        }
    }
}

int mp_hal_stdin_rx_chr(void) {
    while (!is_readable()) {
        mp_handle_pending(true);
        wait_for_interrupt(FOREVER);
    }
    __asm volatile ("cpsid i");
    bool was_full = received_in - received_out == sizeof received;
    int byte = received[received_out++ % sizeof received];
    if (was_full) {
        serial_interrupt();
    }
    __asm volatile ("cpsie i");
    return byte;
}

uintptr_t mp_hal_stdio_poll(uintptr_t events) {
    return (events & MP_STREAM_POLL_RD && is_readable() ? MP_STREAM_POLL_RD : 0)
           | (events & MP_STREAM_POLL_WR && is_writable() ? MP_STREAM_POLL_WR : 0);
}

mp_uint_t mp_hal_stdout_tx_strn(const char *text, size_t length) {
    for (size_t sent = 0; sent < length; sent++) {
        for (uint64_t deadline = 0; !is_writable(); wait_for_interrupt(deadline)) {
            if (!deadline) {
                deadline = read_clock_us() + WRITE_TIMEOUT_US;
            } else if (read_clock_us() >= deadline) {
                return sent;
            }
        }
        UART_DATA = (uint8_t)text[sent];
    }
    return length;
}
