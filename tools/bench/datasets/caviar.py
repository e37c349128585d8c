"""The three splits of CAVIAR into sequences and folds."""

import json
import re
from itertools import combinations
from pathlib import Path

from kinetab.rules import Source

type SourceFolds = list[list[Source]]


class CaviarClip:
    def __init__(self, path: Path) -> None:
        self.source = Source(path.read_text(encoding="utf-8"), path.stem)
        self._lines: dict[frozenset[str], list[tuple[int, str]]] = {}
        for line in self.source.text.splitlines():
            if match := re.search(r"id\d.*,(\d+)\)\.$", line):
                self._lines.setdefault(frozenset(re.findall(r"id\d+", line)), []).append((int(match[1]), line))
        self.ids = sorted(re.findall(r"^id\((\w+)\)", self.source.text, re.MULTILINE))
        self.last = int(re.findall(r"frames\(0,(\d+)\)", self.source.text)[0])

    def are_both_present(self, pair: tuple[str, ...]) -> bool:
        first_times, second_times = ({time for time, _ in self._lines.get(frozenset([entity]), [])} for entity in pair)
        return not first_times.isdisjoint(second_times)

    def extract_sequence(self, pair: tuple[str, ...], first: int, last: int) -> Source:
        """Return the facts about the two entities of `pair`, from time `first` to `last`."""
        keys = [frozenset(pair[:1]), frozenset(pair[1:]), frozenset(pair)]
        lines = [line for key in keys for time, line in self._lines.get(key, []) if first <= time <= last]
        head = f"frames({first},{last}). id({pair[0]}). id({pair[1]})."
        return Source("\n".join([head, *lines]), f"{self.source.name} {' '.join(pair)}")


def load_splits(directory: Path) -> dict[str, SourceFolds]:
    """Return the folds by split name. `complete` adds all other pairs to the fragment's folds, round-robin."""
    clips = {path.stem: CaviarClip(path) for path in sorted(directory.glob("*.lp"))}
    listed = json.loads((directory / "folds.json").read_text(encoding="utf-8"))
    fragment = [
        [clips[entry["video"]].extract_sequence(tuple(entry["pair"]), entry["first"], entry["last"]) for entry in fold]
        for fold in listed["fragment"]
    ]
    fragment_pairs = {(entry["video"], tuple(sorted(entry["pair"]))) for fold in listed["fragment"] for entry in fold}
    others = sorted(
        {(name, pair) for name, clip in clips.items() for pair in combinations(clip.ids, 2)} - fragment_pairs
    )
    complete = [list(fold) for fold in fragment]
    for pair_index, (name, pair) in enumerate(others):
        # A pair that is never present together has no time points, but it still counts in the rotation.
        if clips[name].are_both_present(pair):
            complete[pair_index % len(complete)].append(clips[name].extract_sequence(pair, 0, clips[name].last))
    by_video = [[clips[name].source for name in fold] for fold in listed["by_video"]]
    return {"fragment": fragment, "complete": complete, "by_video": by_video}
