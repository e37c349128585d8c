"""MicroPython without hardware. docs/emulators.md describes each emulator."""
