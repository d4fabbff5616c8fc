"""From the detector names in a scenario to listeners in the loop."""

import logging
from collections.abc import Callable, Collection, Sequence
from functools import cache

from limphome.core.errors import InputError, suggest
from limphome.detectors import METHODS, Detector
from limphome.detectors.methods import is_method
from limphome.detectors.shaft_watch import ShaftWatch
from limphome.dynamics.boat.file import Boat
from limphome.scenarios.scenario import Scenario
from limphome.simulation.calibration import cached_load, detector_for
from limphome.simulation.jobs import Job
from limphome.simulation.loading import load_scenario
from limphome.simulation.monitors import Listener, SimulatedFeed
from limphome.simulation.recorded_feed import RecordedFeed, recorded_detector
from limphome.simulation.scores import NO_PART
from limphome.simulation.users.detectors import listener_for_class

Finder = Callable[[str, Scenario], Detector]  # from a method's name

log = logging.getLogger(__name__)
_say_once = cache(log.warning)


def listeners_for(
    jobs: Sequence[Job], keep_scores: bool, live: Collection[str] = (), find: Finder = detector_for
) -> list[Listener]:
    """For jobs that share their vehicle, detectors and recordings.

    The simulated vibration of a recorded or `live` propeller is left unheard.
    """
    if not jobs[0].is_watched:
        return []
    scenario, listeners = jobs[0].scenario, []
    slots, recorded_targets = scenario.vehicle.slots, [*live, *(each.target for each in scenario.recordings)]
    for name in scenario.detector:
        if hasattr(scenario.user_class(name), "update"):
            listeners.append(listener_for_class(scenario.user_class(name), jobs, keep_scores))
            continue
        detector = find(name, _as_filed(scenario)) if is_method(name) else _from_file(name, scenario)
        is_vibration = any(channel.endswith(".vibration_mps2") for channel in detector.channels)
        parts = {each: None if is_vibration and each in recorded_targets else each for each in detector.targets}
        feed = SimulatedFeed(detector.channels, detector.rate_hz)
        listeners.append(Listener(detector.method, detector.start(len(jobs)), feed, parts, slots, keep_scores))
    for recorded in scenario.recordings:
        detector = recorded_detector(recorded, scenario)
        playback, parts = RecordedFeed(detector, recorded, jobs), {detector.targets[0]: recorded.target}
        listeners.append(
            Listener(f"{detector.method} (recorded)", detector.start(len(jobs)), playback, parts, slots, keep_scores)
        )
    if boats := [job.scenario.vehicle for job in jobs if isinstance(job.scenario.vehicle, Boat)]:
        watch = ShaftWatch(boats, scenario.rate_hz)
        feed, parts = SimulatedFeed(watch.channels, scenario.rate_hz), {each: each for each in watch.targets}
        listeners.append(Listener("shaft watch", watch, feed, parts, slots, keep_scores))
    return listeners


def check_detector_names(scenario: Scenario) -> None:
    for name in [*scenario.detector, *(each.detector for each in scenario.recordings)]:
        if not is_method(name) and not scenario.user_class(name) and not scenario.locate(name).is_file():
            raise InputError(
                f"{scenario.source}: there is no detector file or method '{name}'. {suggest(name, [*METHODS, 'none'])}"
            )


def _as_filed(scenario: Scenario) -> Scenario:
    """Without the `vehicle.*` overrides, so that a sweep over them tests one detector, and calibrates none."""
    if scenario.filed_vehicle is scenario.vehicle:
        return scenario
    if scenario.filed_vehicle.identity != scenario.vehicle.identity:
        _say_once(f"The detectors are those of {scenario.vehicle_name} as its file has it, without the changed values.")
    changes = [key for key in scenario.settings if key.startswith("vehicle.")]
    return load_scenario(scenario, dict.fromkeys(changes) | {"faults": [], "route.speed_mps": 0.1})


def _from_file(name: str, scenario: Scenario) -> Detector:
    detector = cached_load(scenario.locate(name))
    if detector.vehicle and detector.vehicle != scenario.filed_vehicle.identity:
        raise InputError(
            f"{name} was trained for another vehicle than {scenario.vehicle_name}, or before its file was changed. "
            f'Train it again, or set detector = "{detector.method}" to have that done.'
        )
    if strangers := [target for target in detector.targets if target not in (*scenario.vehicle.slots, NO_PART)]:
        raise InputError(
            f"{name} watches '{strangers[0]}', which is no part of {scenario.vehicle_name}. "
            "A detector trained on a real sensor belongs in a [[recordings]] table."
        )
    if not detector.vehicle:
        log.warning("%s was trained on recordings, which may not be of %s.", name, scenario.vehicle_name)
    return detector
