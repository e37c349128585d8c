"""The import layers of `.importlinter` hold, and each class name denotes one class."""

import ast
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from tests.support import ROOT

SOURCE_DIRECTORIES = ("host", "shared", "device", "tools")
LINTER = Path(sys.executable).with_name("lint-imports")


def lint_imports(root):
    python_path = os.pathsep.join(str(root / directory) for directory in ("host", "shared", "device", "."))
    environment = {**os.environ, "PYTHONPATH": python_path, "COLUMNS": "200"}
    return subprocess.run(
        [LINTER, "--no-cache", "--no-logo"], cwd=root, env=environment, capture_output=True, text=True
    )


def test_imports_follow_the_layers():
    result = lint_imports(ROOT)
    assert result.returncode == 0, result.stdout


def test_linter_reports_every_form_of_upward_import(tmp_path):
    for directory in SOURCE_DIRECTORIES:
        shutil.copytree(ROOT / directory, tmp_path / directory, ignore=shutil.ignore_patterns("*.so", "*.gz", "*.pyc"))
    shutil.copy(ROOT / ".importlinter", tmp_path)
    violations = {
        "host/kinetab/metrics.py": ("lazy from kinetab.runner import run", "kinetab.metrics -> kinetab.runner"),
        "host/kinetab/log.py": ("from . import searching", "kinetab.log -> kinetab.searching"),
        "host/kinetab/contract.py": ("def f():\n    import kinetab.teaching", "kinetab.contract -> kinetab.teaching"),
        "shared/kinetab_runtime/layout.py": ("import kinetab.errors", "kinetab_runtime.layout -> kinetab.errors"),
    }
    for path, (statement, _) in violations.items():
        with (tmp_path / path).open("a") as source:
            source.write(f"\n{statement}\n")
    result = lint_imports(tmp_path)
    assert result.returncode == 1
    assert [chain for _, chain in violations.values() if chain not in result.stdout] == []


def test_class_names_are_unique():
    paths_by_name = defaultdict(list)
    for path in (path for directory in SOURCE_DIRECTORIES for path in (ROOT / directory).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ClassDef):
                paths_by_name[node.name.lstrip("_")].append(path.relative_to(ROOT).as_posix())
    # Both classes named `Recognizer` are public: one in `kinetab` and one in `kinetab_runtime`.
    assert len(paths_by_name.pop("Recognizer")) == 2
    assert {name: paths for name, paths in paths_by_name.items() if len(paths) > 1} == {}
