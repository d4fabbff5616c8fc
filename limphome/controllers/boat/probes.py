"""Active probing: when, and how far, to move a boat's actuator so that a belief about it is put to the test.

A probe is a doublet, one way and then the other, so it leaves the boat's motion as it found it. A damaged propeller
gets one steady pulse instead, at ever longer intervals, since each turn wears it.
"""

import math

from limphome.core.compiled import inline
from limphome.core.records import Record, fill
from limphome.dynamics.parts import Actuator
from limphome.health import Condition

SHAFT_SHARE = 0.4  # of full speed
GEAR_RAD = math.radians(8)
GAP_S = 3.0
SUSPECT_GAP_S = 1.0
LONGEST_SUSPECT_GAP_S = 15.0
LISTENING_S = 1.6  # how long a damaged propeller turns for the vibration detectors


class Probe(Record):
    size: float  # in the unit of the command
    pulse_s: float
    condition: int  # the Condition that it tests
    start_s: float  # of the probe that is on, or of the next
    gap_s: float
    value: float  # zero between probes


def set_up_probe(probe: Probe, actuator: Actuator, slot: int) -> None:
    """Neighbours get pulses of different lengths, so that a detector can tell them apart when all are probed."""
    size = SHAFT_SHARE * actuator.high if actuator.propeller else min(GEAR_RAD, actuator.high / 2)
    settling_s = 2.5 * actuator.lag_s + actuator.delay_s + 2 * size / actuator.max_rate
    fill(probe, size=size, pulse_s=(settling_s + 0.4) * (1 + 0.3 * (slot % 3)))


@inline
def step_probe(probe: Probe, condition: int, is_needed: bool, t_s: float) -> None:
    """Set `value`. No probe starts unless it `is_needed`: a part that is at work shows its health anyway."""
    if condition != probe.condition:
        is_suspect = condition == Condition.SUSPECT
        probe.condition, probe.gap_s, probe.value = condition, SUSPECT_GAP_S if is_suspect else GAP_S, 0.0
        probe.start_s = t_s if is_suspect else t_s + GAP_S
    if probe.value == 0 and not is_needed:
        probe.start_s = max(probe.start_s, t_s + GAP_S)
    elapsed_s = t_s - probe.start_s
    length_s = probe.pulse_s + (LISTENING_S if condition == Condition.DAMAGED else probe.pulse_s)
    if elapsed_s >= length_s:
        end_probe(probe, t_s)
    elif elapsed_s >= 0:
        probe.value = probe.size if elapsed_s < probe.pulse_s or condition == Condition.DAMAGED else -probe.size


@inline
def end_probe(probe: Probe, t_s: float) -> None:
    if probe.condition == Condition.DAMAGED:
        probe.gap_s *= 5
    probe.value, probe.start_s = 0.0, t_s + probe.gap_s
    if probe.condition == Condition.SUSPECT:
        probe.gap_s = min(2 * probe.gap_s, LONGEST_SUSPECT_GAP_S)
