"""How fast one heading law runs as a class, a C program and an FMU, beside FMPy's own loop. It needs `cc`.

The time is that of the processor, summed over limphome and every process that it starts.
"""

import runpy
import subprocess
import tempfile
from pathlib import Path

import fmpy
from fmpy.simulation import instantiate_fmu
from trials import processor_s

import limphome

EXAMPLE = Path(__file__).parents[1] / "examples" / "own-controllers"
TICKS, RATE_HZ, REPEATS = 64_000, 20, 3


def ticks_per_s(work):
    """The best of a few, after one that loads and compiles."""
    spent_s = []
    for _ in range(1 + REPEATS):
        start_s = processor_s()
        work()
        spent_s.append(processor_s() - start_s)
    return TICKS / min(spent_s[1:])


def in_the_loop(controller, runs, **more):
    settings = {"controller": controller, "detector": "none", "duration_s": TICKS / RATE_HZ / runs, "require": None}
    scenario = limphome.load_scenario("usv-healthy", settings | {"route.waypoints_m": [[0, 0], [9000, 0]]} | more)
    varied = [limphome.load_scenario(scenario, {"seed": seed}) for seed in range(runs)]

    def work():
        assert all(each["ending"] == "ran out of time" for each in limphome.run_batch(varied))

    return ticks_per_s(work)


def bare_loop(file, folder):
    """Set two inputs, step, and get two outputs, with no vehicle."""
    description = fmpy.read_model_description(file)
    unit = instantiate_fmu(str(fmpy.extract(file, folder)), description)
    inputs, outputs = (
        [each.valueReference for each in description.modelVariables if each.causality == causality]
        for causality in ("input", "output")
    )
    put, get = (unit.setReal, unit.getReal) if description.fmiVersion == "2.0" else (unit.setFloat64, unit.getFloat64)
    unit.enterInitializationMode()
    unit.exitInitializationMode()

    def work():
        for tick in range(TICKS):
            put(inputs, [0.1, 0.01])
            unit.doStep(tick / RATE_HZ, 1 / RATE_HZ)
            get(outputs)

    return ticks_per_s(work)


def main(folder):
    subprocess.run(["cc", "-O2", "-o", folder / "heading", EXAMPLE / "heading.c"], check=True)
    make_fmu = runpy.run_path(str(EXAMPLE / "make_fmu.py"))["make_fmu"]
    fmus = {f"FMI {each}": make_fmu(folder / f"{each}.fmu", version=each) for each in (2, 3)}
    forms = {"Python class": f"{EXAMPLE / 'heading.py'}:Heading", "C program": f"exec:'{folder / 'heading'}'"} | fmus
    print("| Controller | One run | 32 runs | FMPy's bare loop |\n|---|---|---|---|")
    for name, controller in forms.items():
        bare = f"{round(bare_loop(controller, folder / name), -3):,.0f}" if name in fmus else ""
        print(f"| {name} |", *(f"{round(in_the_loop(controller, runs), -3):,.0f} |" for runs in (1, 32)), f"{bare} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
