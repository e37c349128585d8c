"""Instructions per sample of the recogniser on ARMv7-M, RISC-V and Xtensa, for the native and the viper build."""

from kinetab.data import load_dataset
from kinetab.data.conform import conform_recording
from kinetab.streaming.recognizer import BlockRecognizer
from kinetab.training.trainer import train
from kinetab.translate.mpy import build_runtime_files
from tools.bench import DATA, Figures
from tools.bench.datasets.hapt import CHANNELS, concatenate_steps
from tools.board.qemu import QEMU_COMMANDS, count_locked_instructions, run_program
from tools.board.replay import create_replay_files, parse_replay_output

COUNTED_SAMPLES = 3000


def measure() -> Figures:
    figures: Figures = {}
    for channels in (CHANNELS, [*CHANNELS, "gx", "gy", "gz"]):
        model = train(load_dataset(DATA / "hapt" / "train", channels=channels), max_bytes=8000)
        recording = load_dataset(DATA / "hapt" / "test", channels=channels).recordings[0]
        blocks = concatenate_steps(model, [list(conform_recording(recording, model.sensors))])
        expected = list(BlockRecognizer(model).recognise_blocks([blocks]))
        samples_per_step = model.image.sensors[0].rows_per_step
        counted_blocks = blocks[len(blocks) // 2 :][: COUNTED_SAMPLES // samples_per_step]
        for architecture in QEMU_COMMANDS:
            for build in ("native", "viper"):
                runtime = build_runtime_files(model.stage_kinds, build, architecture)
                output = run_program(architecture, runtime | create_replay_files(model, [blocks], build))
                if parse_replay_output(output) != expected:
                    raise RuntimeError(f"the {build} build on {architecture} does not give the host's events")
                files = runtime | create_replay_files(model, [counted_blocks], build)
                lock_cost, *step_costs = count_locked_instructions(architecture, files)
                name = f"{len(channels)}_channels_{architecture}_{build}"
                figures[f"instructions_{name}"] = (sum(step_costs) / len(step_costs) - lock_cost) / samples_per_step
                figures[f"kernel_bytes_{name}"] = sum(len(runtime[path]) for path in runtime if "/kernels/" in path)
    return figures
