"""Every image that the loader accepts must be memory-safe in C. KINETAB_FUZZ sets the mutations per model."""

import os
import subprocess
import sys

import pytest

from kinetab.translate.source import list_kernel_kinds
from kinetab.translate.to_c import translate_to_c
from tests.support import ROOT, skip_unavailable
from tests.support.exported_c import SANITIZER_FLAGS, run_command
from tests.support.reference_models import REFERENCE_MODEL_FACTORIES, get_reference_model

MUTATION_COUNT = int(os.environ.get("KINETAB_FUZZ", "80"))


def build_library(directory, source):
    if sys.platform != "linux":
        skip_unavailable("preloading GCC's address sanitizer requires Linux")
    (directory / "kernels.c").write_text(source)
    run_command(["gcc", *SANITIZER_FLAGS, "-shared", "-fPIC", "kernels.c", "-o", "kernels.so"], directory)
    return directory / "kernels.so"


def run_fuzzer(library, model, directory, mutation_count):
    model.save(directory / "model.ktab")
    preloaded = [
        run_command(["gcc", f"-print-file-name={name}"], directory).strip() for name in ("libasan.so", "libstdc++.so")
    ]
    environment = {"LD_PRELOAD": " ".join(preloaded), "PYTHONMALLOC": "malloc", "ASAN_OPTIONS": "detect_leaks=0"}
    command = [sys.executable, "-m", "tests.support.sanitized", library, directory / "model.ktab", str(mutation_count)]
    return subprocess.run(command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build_library(tmp_path_factory.mktemp("sanitized"), translate_to_c(list_kernel_kinds(), "extern"))


@pytest.mark.timeout(300 + MUTATION_COUNT)
@pytest.mark.parametrize("name", REFERENCE_MODEL_FACTORIES)
def test_accepted_mutated_images_pass_the_sanitizers(library, tmp_path_factory, tmp_path, name):
    result = run_fuzzer(library, get_reference_model(tmp_path_factory, name), tmp_path, MUTATION_COUNT)
    assert result.returncode == 0, result.stderr[:3000]
    print(f"{name}: {result.stdout.strip()} of {MUTATION_COUNT} loaded and ran")
    assert int(result.stdout) > MUTATION_COUNT / 20


def test_sanitizer_detects_an_off_by_one_write(tmp_path_factory, tmp_path):
    model = get_reference_model(tmp_path_factory, "crf")
    source = translate_to_c(model.stage_kinds, "extern").replace("work[list_offset] =", "work[list_offset + 1] =")
    assert "heap-buffer-overflow" in run_fuzzer(build_library(tmp_path, source), model, tmp_path, 20).stderr
