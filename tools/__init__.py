"""Development tools: the native kernel build, the emulated board and the benchmarks."""
