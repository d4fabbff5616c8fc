"""`residual`: what the vehicle did, against what its commands should have made it do.

It names the part and estimates the fault. With a command for each actuator, as in simulation, it goes by the relations
of the vehicle's kind (`kinds`). On the log of a real aircraft it goes by those of `flight_logs`.
"""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from limphome.core.errors import InputError
from limphome.detectors.detector import Detector
from limphome.detectors.methods.residual.blocks import LONGEST_DELAY
from limphome.detectors.methods.residual.calibration import calibrate, filed_timing
from limphome.detectors.methods.residual.flight_logs.inputs import readable
from limphome.detectors.methods.residual.flight_logs.migration import from_attitude_form
from limphome.detectors.methods.residual.flight_logs.monitor import LogMonitor
from limphome.detectors.methods.residual.flight_logs.relations import NAME as FLIGHT_LOG
from limphome.detectors.methods.residual.flight_logs.training import adapt_to_logs, reading
from limphome.detectors.methods.residual.kinds import RELATIONS
from limphome.detectors.methods.residual.layout import RelationLayout
from limphome.detectors.methods.residual.migration import from_format_2
from limphome.detectors.methods.residual.monitor import ResidualMonitor
from limphome.detectors.methods.residual.relations import CommandedPart, VehicleRelations
from limphome.detectors.streaming import Monitor
from limphome.detectors.training import Training
from limphome.recordings import Recording

if TYPE_CHECKING:
    from limphome.dynamics.parts import Vehicle

JUDGES_RESPONSE = True  # commands serve only to predict the motion, so `evaluate` may show them all

log = logging.getLogger(__name__)


def fit(recordings: Sequence[Recording], training: Training, *, governed: bool = False) -> Detector:
    """`governed` says that shaft speeds follow their commands, with no inertia to show."""
    channels, kind = training.channels or list(recordings[0].channels), training.relations
    if kind is None:
        parts = [part for each in RELATIONS.values() for part in each.parts_in(channels)]
    else:
        parts = [CommandedPart(each.name, each.role, each.command_channel) for each in training.actuators]
        parts = [part for part in parts if part.channel in channels]
    if training.threshold != "false-alarms":
        raise InputError("residual sets its thresholds from healthy runs, by the false-alarms rule alone.")
    if not parts:
        return adapt_to_logs(recordings, training)
    kind = kind or _kind_that_fits(channels, recordings[0].channels)
    parts = kind.recast(parts, channels) if training.relations else kind.parts_in(channels)
    if left_out := [part.name for part in parts if part.role not in kind.roles]:
        log.warning(
            "The %s relations have no term for %s, so residual leaves that out.", kind.name, ", ".join(left_out)
        )
    parts = [part for part in parts if part.role in kind.roles]
    return _with_relations(
        calibrate(RelationLayout(kind.for_parts(parts)), recordings, training, governed), kind, parts
    )


def start(detector: Detector, runs: int) -> Monitor:
    return (
        LogMonitor(detector, runs) if _is_for_logs(detector) else ResidualMonitor(detector, _layout_of(detector), runs)
    )


def suit(detector: Detector, recording: Recording) -> tuple[Detector, Recording]:
    """A detector for flight logs reads whichever of its commands and sensors this one has."""
    if not _is_for_logs(detector):
        return detector, recording
    recording = readable(recording, detector.channels)
    return reading(detector, recording.channels), recording


def migrate(detector: Detector, format_version: int) -> Detector:
    if detector.settings["form"] == "attitude":
        return from_attitude_form(detector)
    if format_version > 2:
        return detector
    if format_version == 1:  # it recorded neither relations nor parts, but its channels are exactly those of one kind
        kind = _kind_that_fits(detector.channels, detector.channels)
        detector = _with_relations(detector, kind, kind.parts_in(detector.channels))
    return from_format_2(detector, _layout_of(detector))


def adapt(detector: Detector, vehicle: "Vehicle") -> Detector:
    """For a vehicle whose file has been given delays and backlash since the detector was trained on it."""
    if _is_for_logs(detector):
        return detector
    timing = filed_timing(vehicle.actuators, vehicle.bus_sensors)
    delays = dict(detector.settings["delays_samples"])
    for role, delay_s in {part.role: part.delay_s for part in vehicle.actuators if part.role in delays}.items():
        added_s = delay_s + min(timing.latencies_s.values())
        delays[role] = min(delays[role] + round(added_s * detector.rate_hz), LONGEST_DELAY)
    timing = timing._replace(lags_s=detector.settings["lags_s"], delays_samples=delays)
    return replace(detector, settings=detector.settings | timing._asdict())


def caveats(detector: Detector) -> list[str]:
    """A sentence for each pair of parts that calibration could not tell apart."""
    faults: dict[tuple[str, ...], dict[str, None]] = {}
    for each in detector.settings.get("confusions", ()):
        faults.setdefault(tuple(sorted((each["part"], each["other"]))), {})[each["condition"]] = None
    return [
        f"residual cannot tell whether {first} or {second} is {' or '.join(conditions)}, so it only suspects them."
        for (first, second), conditions in faults.items()
    ]


def _is_for_logs(detector: Detector) -> bool:
    return bool(detector.settings["relations"] == FLIGHT_LOG)


def _layout_of(detector: Detector) -> RelationLayout:
    if (name := detector.settings["relations"]) not in RELATIONS:
        raise InputError(f"This limphome has no relations for a '{name}'. Upgrade it, or train the detector again.")
    return RelationLayout(RELATIONS[name].for_parts([CommandedPart(**each) for each in detector.settings["actuators"]]))


def _with_relations(detector: Detector, kind: VehicleRelations, parts: list[CommandedPart]) -> Detector:
    relations = {"relations": kind.name, "actuators": [part._asdict() for part in parts]}
    return replace(detector, settings=detector.settings | relations)


def _kind_that_fits(commands: Sequence[str], present: Collection[str]) -> VehicleRelations:
    """Of the kinds whose relations find all their channels, the one that reads the most."""
    needs = {
        name: kind.for_parts(parts).channels for name, kind in RELATIONS.items() if (parts := kind.parts_in(commands))
    }
    lacks = {name: [each for each in channels if each not in present] for name, channels in needs.items()}
    if all(lacks.values()):
        reasons = "".join(f" The {name} relations also need {', '.join(each)}." for name, each in lacks.items())
        raise InputError(f"residual has no relations that fit these channels.{reasons}")
    return RELATIONS[max((name for name in needs if not lacks[name]), key=lambda name: len(needs[name]))]
