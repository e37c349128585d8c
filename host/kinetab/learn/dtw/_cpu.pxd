# A function that returns this type is compiled for several SIMD widths, if the dynamic loader can select among them.
cdef extern from *:
    """
    #if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__) && !defined(__clang__)
    #define FOR_EACH_CPU __attribute__((flatten, target_clones("avx512f", "avx2", "default")))
    #else
    #define FOR_EACH_CPU
    #endif
    """
    ctypedef void void_for_each_cpu "FOR_EACH_CPU void"
