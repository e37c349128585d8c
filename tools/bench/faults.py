"""Updates under power cuts and over a noisy link, and thirty days of samples."""

from collections import Counter

from kinetab.progress import show_progress
from tools.bench import DATA, Figures
from tools.bench.datasets.hapt import concatenate_steps, load_hapt_counts, train_hapt_model
from tools.faults.noise import simulate_noisy_updates
from tools.faults.power import FILE_SYSTEMS, SCENARIOS, simulate_power_cuts
from tools.faults.soak import run_soak_test

UPDATE_COUNT = 1000
ALL = 1 << 30
# The number of cuts that are followed by a second update, and the number of cuts of that update.
RECOVERIES = {
    "model": (ALL, ALL),
    "teaching": (ALL, 4),
    "migration": (20, 10),
    "runtime": (20, 25),
    "runtime_and_format": (20, 25),
}


def measure() -> Figures:
    cuts = {file_system: Counter[str]() for file_system in FILE_SYSTEMS}
    with show_progress("cutting the power", len(cuts) * len(SCENARIOS)) as advance:
        for file_system, outcomes in cuts.items():
            for scenario in SCENARIOS:
                # FAT cannot recover once it has lost its allocation tables, so only the first cuts count.
                recoveries = (0, 0) if file_system == "fat_on_bare_flash" else RECOVERIES[scenario]
                outcomes += simulate_power_cuts(file_system, scenario, *recoveries)
                advance(1)
    safe, bare = cuts["littlefs"] + cuts["fat"], cuts["fat_on_bare_flash"]
    noise = simulate_noisy_updates(UPDATE_COUNT, max_model_bytes=8000)
    model = train_hapt_model(DATA)
    month = run_soak_test(model, concatenate_steps(model, load_hapt_counts(DATA, model)), days=30)
    failures = {
        "failed_to_start": safe["no_model"],
        "failed_to_recover": safe["failed_recoveries"],
        "failed_by_wrong_model": noise["wrong"],
        "failed_by_hanging": noise["hangs"],
        "failed_soak_laps": month.wrong_laps,
    }
    return {
        "power_cuts": safe["cuts"],
        "noisy_updates": UPDATE_COUNT,
        "failures": sum(failures.values()),
        **failures,
        "power_cuts_littlefs": cuts["littlefs"]["cuts"],
        "power_cuts_fat": cuts["fat"]["cuts"],
        "recoveries": safe["recoveries"],
        "bare_flash_fat_cuts": bare["cuts"],
        "bare_flash_fat_without_a_model": bare["no_model"],
        "noisy_updates_completed": noise["completed"],
        "noisy_updates_given_up_safely": noise["aborted"],
        "line_faults": sum(noise[fault] for fault in ("drop", "flip", "repeat", "stall")),
        "firmware_interrupted": noise["interrupt"],
        "soak_days": month.days,
        "soak_events": month.events,
        "soak_objects_gained": month.objects_gained,
    }
