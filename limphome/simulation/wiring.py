"""From the detector names in a scenario to monitors in the loop."""

from collections.abc import Callable, Collection, Sequence

from limphome.core.errors import InputError, suggest
from limphome.detectors import METHODS, Detector
from limphome.detectors.deferring import DeferringMonitor
from limphome.detectors.methods import implementation, is_method
from limphome.health import NO_PART
from limphome.scenarios.scenario import Scenario
from limphome.simulation.calibration import cached_load, detector_for
from limphome.simulation.feeds import SimulatedFeed
from limphome.simulation.jobs import Job
from limphome.simulation.kinds import KINDS
from limphome.simulation.monitors import FedMonitor, LoopMonitor
from limphome.simulation.recorded_feed import RecordedFeed, recorded_detector
from limphome.simulation.users.detectors import UsersMonitor
from limphome.simulation.users.host import Host

Finder = Callable[[str, Scenario], Detector]  # from a method's name


def monitors_for(
    jobs: Sequence[Job], live: Collection[str] = (), find: Finder = detector_for, host: Host | None = None
) -> list[LoopMonitor]:
    """For jobs that share their nominal vehicle, detectors and recordings. A user's detector needs a `host` to run in.

    The simulated vibration of a recorded or `live` propeller is ignored.
    """
    if not jobs[0].is_watched:
        return []
    scenario, vehicle, runs = jobs[0].scenario, jobs[0].scenario.nominal_vehicle, len(jobs)
    monitors: list[LoopMonitor] = []
    accelerometers = {signal.name for sensor in vehicle.vibration_sensors for signal in sensor.signals}
    replaced = {*live, *(each.target for each in scenario.recordings)}
    standing = KINDS[vehicle.kind].standing_monitors
    watches = {name: start(vehicle, runs, scenario.rate_hz) for name, start in standing.items()}
    watched = {target for watch in watches.values() for target in watch.targets}
    for name in scenario.detector:
        if name in scenario.stepped_code:
            monitors += [UsersMonitor(name, host)] if host else []
            continue
        detector = find(name, scenario) if is_method(name) else _from_file(name, scenario)
        ignored = replaced if accelerometers.intersection(detector.channels) else ()
        parts = {each: None if each in ignored else each for each in detector.targets}
        feed = SimulatedFeed(detector.channels, detector.rate_hz)
        monitor = detector.start(runs)
        if watched and detector.method == "residual":
            monitor = DeferringMonitor(monitor, detector.targets, watched)
        monitors.append(FedMonitor(detector.method, monitor, feed, parts, vehicle.slots))
        monitors[-1].caveats += detector.caveats
        if not detector.vehicle:
            monitors[-1].caveats.append(
                f"{name} was trained on recordings, which may not be of {scenario.vehicle_name}."
            )
    for recorded in scenario.recordings:
        detector = recorded_detector(recorded, scenario)
        name, parts = f"{detector.method} (recorded)", {detector.targets[0]: recorded.target}
        playback = RecordedFeed(detector, recorded, jobs)
        monitors.append(FedMonitor(name, detector.start(runs), playback, parts, vehicle.slots))
    for name, watch in watches.items():
        if not watch.targets:
            continue
        feed, parts = SimulatedFeed(watch.channels, scenario.rate_hz), {each: each for each in watch.targets}
        monitors.append(FedMonitor(name, watch, feed, parts, vehicle.slots))
    return monitors


def check_detector_names(scenario: Scenario) -> None:
    for name in [*scenario.detector, *(each.detector for each in scenario.recordings)]:
        if not is_method(name) and name not in scenario.user_code and not scenario.locate(name).is_file():
            raise InputError(
                f"{scenario.source}: there is no detector file or method '{name}'. {suggest(name, [*METHODS, 'none'])}"
            )


def _from_file(name: str, scenario: Scenario) -> Detector:
    detector = cached_load(scenario.locate(name))
    vehicle = scenario.nominal_vehicle
    if detector.vehicle and detector.vehicle not in (vehicle.identity, vehicle.ideal_identity):
        raise InputError(
            f"{name} was trained for another vehicle than {scenario.vehicle_name}, or before its file was changed. "
            f'Train it again, or set detector = "{detector.method}" to have that done.'
        )
    if strangers := [target for target in detector.targets if target not in (*scenario.vehicle.slots, NO_PART)]:
        raise InputError(
            f"{name} watches '{strangers[0]}', which is no part of {scenario.vehicle_name}. "
            "A detector trained on a real sensor belongs in a [[recordings]] table."
        )
    if detector.vehicle not in ("", vehicle.identity) and hasattr(method := implementation(detector.method), "adapt"):
        detector = method.adapt(detector, vehicle)
    return detector.limited_to(scenario.nominal_vehicle.actuators)
