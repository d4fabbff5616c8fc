"""Programs, serial devices and FMUs get what a class gets, and give the same runs."""

import math
import shlex
import shutil
import sys
import tomllib
import zipfile

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import limphome
from limphome import InputError, load_scenario, run_batch
from limphome.core.fingerprint import fingerprint
from limphome.scenarios.parameters import branches
from limphome.simulation.users.interface import untaken
from limphome.studies.inputs import inputs_of

SHORT = {"route.waypoints_m": [[0, 0], [25, 0], [25, 15]], "detector": "none", "variants": ["aided"], "duration_s": 60}
SHORT |= {"require": None}
BRIEF = SHORT | {"duration_s": 1}
FORMS = ("class", "program", "fmi2", "fmi3")

SCRIPT = """
import sys
print(sys.argv[1:], file=sys.stderr)
for line in sys.stdin:
    word, *rest = line.split() or [""]
    if word == "limphome":
        print({declarations!r}, flush=True)
    elif word == "tick":
        tick, x = int(rest[0]), list(map(float, rest[1:]))
        print("out", tick, *({answer}), flush=True)
    else:
        print("# got", line, end="", flush=True)
"""


@pytest.fixture
def script(tmp_path):
    """A program that makes these declarations, and answers each tick with an expression of its inputs `x`."""

    def write(*declarations, answer="[0]", version=1, name="script.py"):
        lines = "\n".join([f"limphome {version}", *declarations])
        (tmp_path / name).write_text(SCRIPT.format(declarations=lines, answer=answer))
        return "exec:" + shlex.join([sys.executable, "-IS", str(tmp_path / name)])

    return write


def run(controller, name="usv-healthy", base=BRIEF, **overrides):
    return limphome.run(name, base | {"controller": controller} | overrides)


def test_one_law_in_every_form_gives_the_same_track_to_a_millimetre(heading_law):
    gains = {"parameters.kp": 3.0, "parameters.kd": 5}
    first, *others = (run(heading_law[form], base=SHORT, **gains).trace for form in FORMS)
    assert first["true.east_m"][-1] > 12 and first["controller.integral"].abs().max() > 0.01
    for other in others:
        for channel in ("true.north_m", "true.east_m", "controller.integral"):
            np.testing.assert_allclose(other[channel], first[channel], rtol=0, atol=1e-3)
    assert not run(heading_law["class"], base=SHORT).trace.equals(first)


def test_a_serial_device_gives_the_programs_track_on_the_wall_clock(heading_law, board):
    port = board(*shlex.split(heading_law["program"].removeprefix("exec:")))
    brief = {"duration_s": 0.5, "variants": ["unaided", "aided"], "parameters.kp": 2.0}
    result = run(port, **brief)
    assert result.trace.equals(run(heading_law["program"], **brief).trace)
    assert all("missed_deadlines" in each for each in result.scores.values())
    assert len({fingerprint(inputs_of([result.scenario])) for _ in range(2)}) == 2


def test_a_board_that_restarts_and_talks_is_greeted_again(script, board, tmp_path):
    script("outputs heading")
    boots = "import sys; sys.stdin.readline(); sys.stdin.readline(); print('ets Jun  8 rst:0x1', flush=True)\n"
    (tmp_path / "script.py").write_text(
        boots + (tmp_path / "script.py").read_text().replace("limphome 1", "\xfflimphome 1")
    )
    scores = run(board(sys.executable, tmp_path / "script.py"), duration_s=0.2).scores["aided"]
    assert (scores["error"], scores["time_s"]) == (None, 0.2)


def test_a_port_that_is_silent_or_absent_is_named(board):
    silent = board(sys.executable, "-c", "import sys; sys.stdin.read()")
    assert "baud rate" in run(silent, timeout_s=0.3).scores["aided"]["error"]
    with pytest.raises(InputError, match="cannot be opened"):
        run(f"{silent}-absent")


@pytest.mark.parametrize("form", FORMS)
def test_gains_are_swept_and_each_run_is_as_it_is_alone(heading_law, form):
    scenario = load_scenario("usv-healthy", SHORT | {"controller": heading_law[form]})
    table = limphome.sweep(scenario, {"parameters.kp": [0.5, 2.0, 6.0]}).table
    alone = run_batch([load_scenario(scenario, {"parameters.kp": 6.0, "seed": 3})])[0]
    assert table["heading_rms_deg"][0] > table["heading_rms_deg"][2] == alone["heading_rms_deg"]


@pytest.mark.parametrize("form", ["program", "fmi3"])
def test_a_search_writes_a_case_that_runs_from_its_own_folder(heading_law, form, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    is_program = form == "program"
    shutil.copy(
        shlex.split(heading_law[form][5:])[0] if is_program else heading_law[form], "mine" + ".fmu" * (not is_program)
    )
    settings = SHORT | {"controller": "exec:./mine" if is_program else "mine.fmu", "duration_s": 40, "parameters.kp": 4}
    settings["require"] = {"cross_track_max_m": {"max": 3}}
    assert limphome.search("usv-healthy", {"parameters.kp": (-2, 4)}, 16, overrides=settings, out="out").worst
    assert "../mine" in tomllib.loads((tmp_path / "out" / "worst.toml").read_text())["controller"]
    monkeypatch.chdir(tmp_path.parent)
    assert limphome.run(tmp_path / "out" / "worst.toml").judgement.unmet == ["cross_track_max_m"]


def test_a_program_and_an_fmu_compare_as_equal(heading_law):
    both = limphome.compare(
        heading_law["program"], heading_law["fmi2"], scenario="usv-healthy", runs=3, overrides=BRIEF
    )
    assert both["passed"] and both["pairs"] == 3


@pytest.mark.parametrize("form", FORMS)
def test_a_mistyped_parameter_is_refused(heading_law, form):
    with pytest.raises(InputError, match=r"'kpp' is not taken.*Did you mean 'kp'"):
        run(heading_law[form], **{"parameters.kpp": 1})


def test_parameters_with_no_code_to_take_them_are_refused():
    with pytest.raises(InputError, match="has none"):
        load_scenario("usv-healthy", {"parameters.kp": 1})
    with pytest.raises(InputError, match="given by limphome"):
        load_scenario("usv-healthy", {"controller": "pid", "parameters.dt_s": 1})


def test_a_class_may_take_the_whole_table_and_cannot_change_it():
    class Greedy:
        def __init__(self, parameters):
            parameters.gains["file"].append(2)
            self.told = len(parameters.gains["file"])

        def step(self, signals, health):
            return {"controller.told": self.told}

    trace = run(Greedy, variants=["unaided", "aided"], **{"parameters.gains.file": ["a.txt"]}).trace
    assert set(trace["controller.told"]) == {2}


VALUES = st.recursive(
    st.integers(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab", min_size=1), inner, max_size=3),
)


@given(st.dictionaries(st.text("ab", min_size=1), VALUES, max_size=3))
def test_a_parameter_is_taken_by_its_own_name_or_its_tables(parameters):
    values = [name for name, value in branches(parameters) if isinstance(value, int)]
    assert untaken(parameters, []) == values
    assert untaken(parameters, list(parameters)) == untaken(parameters, values) == []
    assert untaken(parameters, values[1:]) == values[:1]


def test_a_program_gets_the_nominal_vehicle_the_route_and_text_as_text(script, capsys, tmp_path):
    program = script("settings vehicle.hull.mass_kg route.waypoints_m dt_s", "settings mode on unset", "outputs speed")
    hostile = f"$(touch {tmp_path}/run) ; *"
    settings = {"vehicle.hull.mass_kg": 333, "parameters.mode": 'a "b"\ntick 0', "parameters.on": True}
    assert run(f"{program} {hostile}", **settings).passed
    printed = capsys.readouterr().err
    assert [line for line in printed.splitlines() if line.startswith("# got")] == [
        f"# got set vehicle.hull.mass_kg {limphome.load_vehicle('usv-3m').hull.mass_kg}",
        *(f"# got set route.waypoints_m.{each}" for each in ("0 0.0 0.0", "1 25.0 0.0", "2 25.0 15.0")),
        "# got set dt_s 0.05",
        r'# got set mode "a \"b\"\ntick 0"',
        "# got set on 1",
    ]
    assert str(hostile.split()) in printed and not (tmp_path / "run").exists()


def test_a_whole_autopilot_is_told_the_beliefs_alike_in_every_form(script, make_fmu, tmp_path):
    class Whole:
        def step(self, signals, health):
            belief = health.get("bow")
            told = {"controller.estimate": belief.estimate if belief else 0}
            return {"port": 60, "starboard": 50, "bow": 0, "bow.power_cut": bool(belief)} | told

    program = script(
        "inputs bow.condition bow.estimate",
        "outputs port starboard bow bow.power_cut controller.estimate",
        answer="[60, 50, 0, int(x[0] == 4), x[1]]",
    )
    variables = {
        "input": {"bow_condition": 0, "bow.estimate": 0.0},
        "output": {"port": 60.0, "bow_power_cut": False, "starboard": 50, "bow": 0.0, "estimate": 0.0},
    }
    step = "bow_power_cut = bow_condition == 4; estimate = bow_estimate;"
    fmus = [make_fmu(tmp_path / f"{version}.fmu", variables, step, version) for version in (2, 3)]
    settings = {"faults.0.at_s": 1, "duration_s": 3, "variants": ["oracle"]}
    first, *others = (run(each, "usv-runaway", **settings).trace for each in (Whole, program, *fmus))
    assert first["controller.estimate"][-1] == pytest.approx(50 * math.pi)
    assert all(each.equals(first) for each in others)


def test_a_reply_as_dotnet_writes_it_is_taken(script, tmp_path):
    program = script("# starting", "", "outputs\theading ", answer="['2.5E-01']")
    clean, file = run(program).trace, tmp_path / "script.py"
    file.write_text("import sys; sys.stdout.reconfigure(encoding='utf-8-sig', newline='\\r\\n')" + file.read_text())
    assert run(program).trace.equals(clean) and clean["t_s"][-1] == 1


def test_a_dash_leaves_the_loop_to_our_autopilot(script):
    assert (
        run(
            script("outputs roll pitch", answer="'--'"),
            "plane-healthy",
            **{"route.waypoints_m": [[0, 0, 50], [900, 0, 50]]},
        ).scores
        == run("ann-pid", "plane-healthy", **{"route.waypoints_m": [[0, 0, 50], [900, 0, 50]]}).scores
    )


def test_an_fmu_is_matched_by_a_table_with_its_arrays_and_units(make_fmu, tmp_path):
    variables = {
        "parameter": {"k": [0.0, 0.0], "vehicle_hull_mass_kg": 0.0, "Gain": 0},
        "input": {"u": [0.0, 0.0], "spare": 0.0},
        "output": {"y": 0.0, "seen": [0.0, 0.0]},
    }
    step = "y = k[0] * u[0] + k[1] * u[1]; seen[0] = u[0]; seen[1] = vehicle_hull_mass_kg + spare + Gain;"
    fmu = make_fmu(tmp_path / "unit.fmu", variables, step, units={"u": "deg"})
    connections = {"u[1]": "yaw_rad", "u[2]": "yaw_error_rad", "y": "heading", "Gain": "gain"}
    settings = {"connections": connections, "parameters": {"k": [0, 0.07], "spare": 0.5, "gain": 2}}
    trace = run(fmu, **settings).trace
    np.testing.assert_allclose(trace["controller.seen[1]"], np.degrees(trace["yaw_rad"]), rtol=1e-5)
    assert trace["controller.seen[2]"][0] == limphome.load_vehicle("usv-3m").hull.mass_kg + 2.5
    for changes, words in [
        ({"parameters.spare": None}, "input 'spare', which is unknown"),
        ({"parameters.k": [1]}, "takes 2 values"),
        ({"parameters.gain": 2.5}, "type Int32"),
        ({"connections.y": "haeding"}, "Did you mean 'heading'"),
        ({"connections.y": None}, "No output"),
        ({"connections.yy": "speed"}, "no variable of the FMU"),
    ]:
        with pytest.raises(InputError, match=words):
            run(fmu, **settings | changes)


def test_a_detector_in_every_form_raises_the_same_alarm(script, make_fmu, board, tmp_path):
    class Timed:
        def __init__(self, after_s):
            self.after_s = after_s

        def update(self, signals):
            return {"port": ("weak", 0.25)} if signals.t_s >= self.after_s else None

    declarations = (
        "rate_hz 1000",
        "settings after_s",
        "inputs t_s port.vibration_mps2",
        "outputs port.condition port.estimate",
    )
    program = script(*declarations, answer="[int(x[0] >= 0.3 and x[1] == x[1]), 0.25]")
    variables = {
        "parameter": {"after_s": 9.0},
        "input": {"t": 0.0},
        "output": {"port_condition": 0, "port_estimate": 0.25},
    }
    fmu = make_fmu(tmp_path / "unit.fmu", variables, "port_condition = t >= after_s;", 2)
    settings = {"parameters.after_s": 0.3, "connections.t": "t_s", "duration_s": 0.6}
    forms = Timed, program, str(fmu), board(sys.executable, tmp_path / "script.py")
    first, *others = (run("pid", detector=each, **settings) for each in forms)
    for each in (first, *others):
        assert [(a["t_s"], a["target"], a["condition"]) for a in each.scores["aided"]["alarms"]] == [
            (0.4, "port", "weak")
        ]
        assert each.trace.equals(first.trace)
    assert (
        "gave 9 for 'port.condition'"
        in run("pid", detector=script("outputs port.condition", answer="[9]")).scores["aided"]["error"]
    )


@pytest.mark.parametrize(
    ("declarations", "version", "words"),
    [
        (["inputs yaw_eror_rad", "outputs heading"], 1, "Did you mean 'yaw_error_rad'"),
        (["inputs true.north_m", "outputs heading"], 1, "'true.north_m', which is unknown"),
        (["settings vehicle.hull.mas_kg", "outputs heading"], 1, "Did you mean 'vehicle.hull.mass_kg'"),
        (["outputs haeding"], 1, "Did you mean 'heading'"),
        (["outputs port"], 1, "every actuator"),
        (["outputs heading"], 2, "speaks version 2"),
    ],
)
def test_a_program_that_does_not_fit_is_refused(script, declarations, version, words):
    with pytest.raises(InputError, match=words):
        run(script(*declarations, version=version))


def test_what_cannot_be_run_is_refused(make_fmu, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("plain.c", "text.fmu", "no-header"):
        (tmp_path / name).write_text("int main;")
    (tmp_path / "no-header").chmod(0o755)
    with zipfile.ZipFile(make_fmu("whole.fmu")) as whole:
        for name, old, new in (("foreign.fmu", b"", b""), ("exchange.fmu", b"CoSimulation", b"ModelExchange")):
            with zipfile.ZipFile(name, "w") as part:
                part.writestr("modelDescription.xml", whole.read("modelDescription.xml").replace(old, new))
    for controller, words in {
        "exec:": "names no program",
        "exec:./absent": "There is no program",
        "exec:./plain.c": "not executable",
        "exec:./no-header": "cannot be started",
        "exec:'./open": "cannot be split",
        "absent.fmu": "There is no FMU",
        "text.fmu": "is no FMU",
        "foreign.fmu": "has no binary for",
        "exchange.fmu": "not for co-simulation",
    }.items():
        with pytest.raises(InputError, match=words):
            run(controller)


def test_the_fingerprint_follows_the_fmu_and_its_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ("weights.bin", "watch.fmu")
    for name in names:
        (tmp_path / name).write_text("import imported\n")
    settings = {"detector": "watch.fmu", "parameters.net": "weights.bin"}
    keys = [fingerprint(inputs_of([load_scenario("usv-healthy", settings)])) for _ in range(2)]
    for name in names:
        (tmp_path / name).write_text("import imported  # edited\n")
        keys.append(fingerprint(inputs_of([load_scenario("usv-healthy", settings)])))
    assert keys[0] == keys[1] and len(set(keys)) == len(names) + 1


@pytest.mark.parametrize("is_batched", [False, True])
def test_own_signals_reach_the_trace_and_the_report_as_text(is_batched, tmp_path):
    class Tells:
        batched = is_batched

        def step(self, signals, health):
            return {"controller.<b>$\\x$": 2 * signals.t_s} if np.all(signals.t_s >= 0.5) else {}

    limphome.run("usv-healthy", BRIEF | {"controller": Tells, "variants": ["unaided", "aided"]}, out=tmp_path)
    trace = pl.read_parquet(tmp_path / "trace.parquet")
    expected = np.where(trace["t_s"] >= 0.5, 2 * trace["t_s"], np.nan)
    np.testing.assert_allclose(trace["controller.<b>$\\x$"], expected, rtol=1e-6)
    page = (tmp_path / "report.html").read_text()
    assert "Controller signals" in page and "controller.<b>" not in page
