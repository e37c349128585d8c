"""Runs mutated images on C kernels built with sanitizers: python -m tests.support.sanitized LIBRARY MODEL COUNT.

The address sanitizer must be preloaded, so that it guards values of the recogniser's arrays.
"""

import ctypes
import sys
from array import array

import numpy as np

import kinetab
from kinetab.streaming.recognizer import BlockRecognizer
from kinetab_runtime.recognizer import Recognizer
from tests.support.mutation import generate_accepted_mutants
from tests.support.stress_inputs import generate_stress_blocks

MAX_INPUT_VALUES = 200_000


def make_kernel_loader(library):
    def load_kernel(kind):
        kernel = getattr(library, f"kt_{kind}_run")
        kernel.argtypes = [ctypes.c_void_p] * 7 + [ctypes.c_int32]
        return lambda *arguments: kernel(*(values.buffer_info()[0] for values in arguments[:7]), arguments[7])

    return load_kernel


def main(library, path, mutation_count):
    load_kernel, original, accepted_count = make_kernel_loader(ctypes.CDLL(library)), kinetab.load(path), 0
    for model in generate_accepted_mutants(original, np.random.default_rng(2), int(mutation_count)):
        image, recognizer = model.read_image(), BlockRecognizer(model)
        for stage in (stage for layer in image.layers for stage in layer.stages):
            # A copy has no spare capacity, so the sanitizer detects an access just past its end.
            stage.table, stage.data = stage.table[:], array("B", stage.data)[:]
        recognizer.runtime = Recognizer(image, load_kernel)
        steps = generate_stress_blocks(model, min(40, MAX_INPUT_VALUES // image.block_words), accepted_count)
        for record in recognizer.recognise_blocks([steps, 2, steps[:3]]):
            assert 0 <= record.label < len(model.layers[record.layer].labels)
        accepted_count += 1
    print(accepted_count)


if __name__ == "__main__":
    main(*sys.argv[1:])
