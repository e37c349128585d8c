"""The source distribution is complete, and the wheel works outside the checkout."""

import os
import subprocess
import sys
import sysconfig
import tarfile
import zipfile

import pytest

from kinetab.demo import SHOULDER_WATCH
from tests.support import ROOT
from tests.support.models import get_activity_model

DEMO = """
import sys, warnings
warnings.simplefilter("error", UserWarning)
import kinetab_board, kinetab_runtime
from kinetab.cli import main
from kinetab.link.bundle import MpyTarget, build_bundle
assert all(module.__file__.startswith(sys.argv[1]) for module in (main, kinetab_board, kinetab_runtime))
assert build_bundle(MpyTarget(architecture="armv6m"), "native")
commands = ["demo"], ["export", sys.argv[2]], ["evaluate", sys.argv[2], sys.argv[3], "--report", "report.html"]
sys.exit(any(map(main.main, commands)))
"""


@pytest.mark.timeout(900)
def test_a_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    # A lower optimisation level halves the compile time.
    (compiler := tmp_path / "cc").write_text('#!/bin/sh\nexec cc "$@" -O1\n')
    compiler.chmod(0o755)
    build = [sys.executable, "-m", "build", "--no-isolation", "--sdist", "--wheel", "-o", tmp_path, ROOT]
    subprocess.run(build, env={**os.environ, "CC": str(compiler)}, check=True, capture_output=True)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as sdist:
        packaged_files = {name.partition("/")[2] for name in sdist.getnames()}
    assert {path.relative_to(ROOT).as_posix() for path in (ROOT / "host").rglob("*.p[xy][dx]")} <= packaged_files
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(site := tmp_path / "site")
    get_activity_model().save(tmp_path / "m.ktab")
    # -S leaves out the editable installation, and keeps the dependencies.
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(site), sysconfig.get_path("purelib")])}
    command = [sys.executable, "-S", "-c", DEMO, site, "m.ktab", SHOULDER_WATCH / "other"]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "the host computes exactly the same events" in result.stdout
    assert "SYNTHETIC" in result.stdout
