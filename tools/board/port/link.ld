MEMORY {
    ROM : ORIGIN = 0, LENGTH = 1M
    RAM : ORIGIN = 0x20000000, LENGTH = 2M
}
ENTRY(reset)
SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) . = ALIGN(4); } > ROM
    .ARM.exidx : { *(.ARM.exidx*) } > ROM
    .data : { _sdata = .; *(.data*) . = ALIGN(4); _edata = .; } > RAM AT > ROM
    _sidata = LOADADDR(.data);
    .bss : { _sbss = .; *(.bss*) *(COMMON) . = ALIGN(4); _ebss = .; } > RAM
    _estack = ORIGIN(RAM) + LENGTH(RAM);

    /* emulator.py writes the size of MicroPython's heap here; the heap follows. */
    heap_bytes = 0x20200000;
    heap_start = 0x20200010;
    /* The file system is in the board's 16 MB of external RAM. */
    flash_start = 0x21000000;
}
