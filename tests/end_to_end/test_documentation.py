"""The manual matches the product: examples run, options exist, and links resolve."""

import argparse
import csv
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from kinetab.cli.main import COMMANDS, build_parser
from tests.support import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
FENCED_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)


def extract_blocks(page, language):
    return [code for block_language, code in FENCED_BLOCK.findall(page.read_text()) if block_language == language]


def run_script(command, directory):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    result = subprocess.run(command, cwd=directory, env={**os.environ, "PATH": path}, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout


def collect_options(parser):
    """Return the long options of `parser` and of its subcommands."""
    options = set()
    for action in parser._actions:
        options |= {option for option in action.option_strings if option.startswith("--")}
        if isinstance(action, argparse._SubParsersAction):
            options = options.union(*map(collect_options, action.choices.values()))
    return options


def collect_anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED_BLOCK.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture(scope="module")
def options_by_command():
    return {command: collect_options(build_parser(command)) for command in COMMANDS}


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if extract_blocks(page, "python")],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_python_examples_run(page, tmp_path):
    (tmp_path / "example.py").write_text("\n".join(extract_blocks(page, "python")))
    run_script([sys.executable, "example.py"], tmp_path)


def test_tutorial_gives_the_results_that_it_describes(tmp_path):
    commands = "".join(extract_blocks(ROOT / "docs" / "tutorial.md", "sh")).splitlines()
    outputs = {command: run_script(["bash", "-o", "pipefail", "-c", command], tmp_path) for command in commands}
    (scores,) = (output for command, output in outputs.items() if command.startswith("kinetab evaluate"))
    assert float(re.search(r"accuracy ([\d.]+)", scores)[1]) > 0.8
    host_events, board_events = (
        [(row["start"], row["end"], row["label"], row["score"]) for row in csv.DictReader(output.splitlines())]
        for command, output in outputs.items()
        if command.startswith("kinetab run")
    )
    assert board_events == host_events != []
    assert all((tmp_path / name).exists() for name in ("look.png", "report.html", "shoulder_c"))


def test_documented_commands_use_existing_options(options_by_command):
    usages = [
        (page.name, command, option)
        for page in PAGES
        for command, arguments in re.findall(r"(?:^ *|`)kinetab ([a-z]+) ([^`#\n]*)", page.read_text(), re.M)
        if command in COMMANDS or " -" in arguments
        for option in re.findall(r"--[a-z][a-z-]*", arguments) or ["--help"]
    ]
    assert len(usages) > 30
    assert [usage for usage in usages if usage[2] not in options_by_command.get(usage[1], ())] == []


def test_every_command_and_option_is_documented(options_by_command):
    manual = "\n".join(page.read_text() for page in PAGES if page.name != "CHANGELOG.md")
    documented = {*re.findall(r"--[a-z][a-z-]*", manual), "--output"}  # the manual writes -o
    assert set().union(*options_by_command.values()) - documented == set()
    assert [command for command in COMMANDS if f"`{command}" not in (ROOT / "docs" / "cli.md").read_text()] == []


def test_links_resolve_to_files_and_headings():
    links = [(page, *link) for page in PAGES for link in re.findall(r"\]\(([^)#:\s]*)#?([^):\s]*)\)", page.read_text())]
    assert len(links) > 20
    broken = []
    for page, path, anchor in links:
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in collect_anchors(target)):
            broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
