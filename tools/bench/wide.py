"""The time of every command and API call on small and large inputs, and how reading and training scale."""

import compileall
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas
from hmmlearn.hmm import GaussianHMM

import kinetab
from kinetab.progress import show_progress
from kinetab.training.registry import iter_methods
from tools.bench import DATA, ROOT, Figures
from tools.bench.synthetic import planted_rules, recordings
from tools.bench.timing import KINETAB, time_alternately, time_call, time_command

SIZES = {"small": 180, "large": 18_000}  # seconds of recordings, and five times as many time points of facts
LONG_ROWS = 5_000_000
PANDAS = (sys.executable, "-c", "import sys, pandas; pandas.read_csv(sys.argv[1])")

type Timings = Iterator[tuple[str, float]]


def _time_commands(seconds: int) -> Timings:
    recordings.write_dataset(Path("states"), seconds, gestures=False)
    recordings.write_dataset(Path("gestures"), seconds, gestures=True)
    facts = [Path(f"plant{seed}.lp") for seed in range(max(1, seconds // 1000))]
    for seed, path in enumerate(facts):
        path.write_text(planted_rules.generate_pump_facts(seed, 5 * seconds // len(facts)).text)
    fact_arguments = " ".join(map(str, facts))
    methods = {method.name: method.kind for method in iter_methods()}
    command_lines = {
        **{f"train_{name}": f"train {kind} -o {name}.ktab --method {name}" for name, kind in methods.items()},
        **{f"evaluate_{name}": f"evaluate {name}.ktab {kind}" for name, kind in methods.items()},
        **{f"run_{name}": f"run {name}.ktab {kind}/p0.csv" for name, kind in methods.items()},
        "cross_validate": "train states -o folds.ktab --cross-validate",
        "report": "evaluate crf.ktab states --report report.html",
        "run_sim": "run crf.ktab states/p0.csv --port sim",
        "inspect_recording": "inspect states/p0.csv",
        "inspect_dataset": "inspect states",
        "inspect_plot": "inspect states --plot look.png",
        "inspect_model": "inspect crf.ktab",
        "flash_sim": "flash crf.ktab --port sim",
        "export_c": "export crf.ktab",
        "export_mpy": "export crf.ktab --format mpy",
        "record_sim": "record takes --port sim --continuous --play states/p0.csv --speed 1000",
        "monitor_sim": "monitor crf.ktab --port sim --play states/p0.csv --speed 1000",
        "rules_learn": f"rules learn {fact_arguments} --target filling/2 -o rules.lp",
        "rules_infer": f"rules infer rules.lp {fact_arguments}",
        "rules_evaluate": f"rules evaluate rules.lp {fact_arguments}",
    }
    for name, line in command_lines.items():
        yield name, time_command(KINETAB, *line.split()).seconds
    yield "peer_pandas_command", time_command(*PANDAS, "states/p0.csv").seconds


def _time_api_calls() -> Timings:
    dataset, model = kinetab.load_dataset("states"), kinetab.load("crf.ktab")
    samples = dataset.recordings[0].signals[0].values
    fitted = GaussianHMM(recordings.CLASS_COUNT, random_state=0).fit(samples[:3000])
    # A high self-transition probability makes states last for seconds.
    fitted.transmat_ = 0.998 * np.eye(recordings.CLASS_COUNT) + 0.002 / recordings.CLASS_COUNT
    imported = kinetab.compile_hmm(fitted, recordings.RATE)

    def feed_in_chunks(row_count: int) -> None:
        recognizer = kinetab.Recognizer(model)
        for start in range(0, len(samples), row_count):
            recognizer.feed(samples[start : start + row_count])

    calls: dict[str, Callable[[], object]] = {
        "load_recording": lambda: kinetab.load_recording("states/p0.csv"),
        "peer_pandas": lambda: pandas.read_csv("states/p0.csv"),
        "load_dataset": lambda: kinetab.load_dataset("states"),
        "train": lambda: kinetab.train(dataset),
        "load": lambda: kinetab.load("crf.ktab"),
        "evaluate": lambda: kinetab.evaluate(model, dataset),
        "run": lambda: list(kinetab.run(model, dataset.recordings[0])),
        "feed_whole": lambda: feed_in_chunks(len(samples)),
        "feed_blocks": lambda: feed_in_chunks(25),
        "feed_samples": lambda: feed_in_chunks(1),
        "feed_imported_hmm": lambda: kinetab.Recognizer(imported).feed(samples),
        "peer_hmmlearn": lambda: fitted.predict(samples),
    }
    return ((f"api_{name}", time_call(call)) for name, call in calls.items())


def _measure_startup() -> Figures:
    help_seconds, python_seconds = (
        time_command(KINETAB, "--help").seconds,
        time_command(sys.executable, "-c", "").seconds,
    )
    return {
        "help_seconds": help_seconds,
        "python_seconds": python_seconds,
        "demo_seconds": time_command(KINETAB, "demo").seconds,
    }


def _measure_long_recording() -> Figures:
    rng = np.random.default_rng(1)
    spans = LONG_ROWS // (recordings.ACTIVITY_SECONDS * recordings.RATE)
    samples = np.concatenate(
        [
            recordings.generate_activity(label, rng)
            for label in rng.integers(recordings.CLASS_COUNT, size=spans).tolist()
        ]
    )
    full_path, tenth_path = (
        recordings.write_recording(Path(f"{part}.csv"), samples[: LONG_ROWS // part]) for part in (1, 10)
    )
    run_command = (KINETAB, "run", "large/crf.ktab", full_path)
    kinetab_timing, single_thread_timing, pandas_timing = time_alternately(
        run_command, ("env", "OMP_NUM_THREADS=1", *run_command), (*PANDAS, full_path)
    )
    return {
        "run_ratio": kinetab_timing.seconds / pandas_timing.seconds,
        "run_ratio_one_thread": single_thread_timing.seconds / pandas_timing.seconds,
        "run_seconds": kinetab_timing.seconds,
        "pandas_seconds": pandas_timing.seconds,
        "run_peak_mb": kinetab_timing.peak_mb,
        "run_tenth_peak_mb": time_command(KINETAB, "run", "large/crf.ktab", tenth_path).peak_mb,
        "pandas_peak_mb": pandas_timing.peak_mb,
    }


def _measure_training_growth() -> Figures:
    source, tenfold = DATA / "wisdm_watch" / "train", Path("tenfold")
    tenfold.mkdir()
    for path in source.glob("*.csv.gz"):
        for copy in range(10):
            (tenfold / f"{copy}{path.name}").symlink_to(path)
    for file_name in ("labels.csv", "recordings.csv"):
        header, *rows = (source / file_name).read_text().splitlines()
        (tenfold / file_name).write_text("\n".join([header, *(f"{copy}{row}" for copy in range(10) for row in rows)]))
    original_timing, tenfold_timing = (
        time_command(KINETAB, "train", directory, "-o", "wisdm.ktab") for directory in (source, tenfold)
    )
    return {
        "train_peak_mb": original_timing.peak_mb,
        "tenfold_time_ratio": tenfold_timing.seconds / original_timing.seconds,
        "train_seconds": original_timing.seconds,
        "tenfold_peak_mb": tenfold_timing.peak_mb,
    }


def measure() -> Figures:
    for directory in ("host", "shared", "device"):
        compileall.compile_dir(ROOT / directory, quiet=1)  # as pip does for users, and has done for the peers
    table: Figures = {}
    with (
        tempfile.TemporaryDirectory() as work_directory,
        chdir(work_directory),
        show_progress("Timing", len(SIZES)) as advance,
    ):
        for size, seconds in SIZES.items():
            Path(size).mkdir()
            with chdir(size):
                table |= {
                    f"{name.replace('-', '_')}_{size}": elapsed_seconds
                    for name, elapsed_seconds in (*_time_commands(seconds), *_time_api_calls())
                }
            advance(1)
        return _measure_long_recording() | _measure_training_growth() | _measure_startup() | dict(sorted(table.items()))
