"""Run one benchmark: python -m tools.bench NAME."""

import argparse
import importlib
import json
from pathlib import Path

from kinetab.atomic_write import write_atomically
from tools.bench import ROOT


def main() -> None:
    names = sorted(path.stem for path in Path(__file__).parent.glob("[a-z]*.py"))
    parser = argparse.ArgumentParser(prog="make bench NAME=")
    parser.add_argument("name", choices=names)
    name = parser.parse_args().name
    figures = importlib.import_module(f"tools.bench.{name}").measure()
    output = ROOT / "build" / "bench" / f"{name}.json"
    output.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(output, json.dumps(figures, indent=2) + "\n")
    width = max(map(len, figures))
    for key, value in figures.items():
        print(f"{key:<{width}}  {value:.6g}" if isinstance(value, float) else f"{key:<{width}}  {value}")


if __name__ == "__main__":
    main()
