# ESP32 instructions as assembler macros. Debian's Xtensa toolchain is for the ESP8266: its compiler can generate the
# ESP32's windowed calling convention, but its assembler lacks these opcodes.

.set .Lnumber_sp, 1
.irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
.set .Lnumber_a\number, \number
.endr

.macro emit_instruction word
.byte (\word) & 255, (\word) >> 8 & 255, (\word) >> 16
.endm

# Defines an instruction of the format `name r, s, t`.
.macro define_rrr name, opcode
.macro \name r, s, t
emit_instruction (\opcode | .Lnumber_\r << 12 | .Lnumber_\s << 8 | .Lnumber_\t << 4)
.endm
.endm

define_rrr quou, 0xc20000
define_rrr quos, 0xd20000
define_rrr remu, 0xe20000
define_rrr rems, 0xf20000

.macro entry s, frame_bytes
emit_instruction (0x36 | .Lnumber_\s << 8 | \frame_bytes / 8 << 12)
.endm

.macro retw
emit_instruction 0x90
.endm

.macro retw.n
retw
.endm

.macro movsp t, s
emit_instruction (0x1000 | .Lnumber_\s << 8 | .Lnumber_\t << 4)
.endm

.macro callx8 s
emit_instruction (0xe0 | .Lnumber_\s << 8)
.endm

# A macro cannot emit the relocation of a direct call. The call overwrites a8 anyway, so a8 can hold the address.
.macro call8 function
movi a8, \function
callx8 a8
.endm
