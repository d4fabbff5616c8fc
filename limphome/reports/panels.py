"""What plots against time share: lines of any length, and their units."""

import math
import re

import numpy as np

from limphome.recordings import Channel

LINE_COLOUR = "#5d7f9e"
_IN_DEGREES = {"rad": "°", "rad/s": "°/s", "rad/s^2": "°/s²"}
_COLUMNS = 1100  # of pixels


def as_shown(name: str, unit: str) -> tuple[str, str, float]:
    """A channel's name and unit as people read them, and the factor to that unit: degrees, or rpm for a shaft."""
    if unit not in _IN_DEGREES:
        return name, unit, 1.0
    stem = re.sub(r"_rad(ps2?)?$", "", name)
    if name.endswith((".shaft_radps", ".command_radps")):
        return stem, "rpm", 60 / math.tau
    return stem, _IN_DEGREES[unit], math.degrees(1)


def with_unit(name: str, unit: str) -> str:
    return f"{name} ({unit})" if unit else name


def peaks(t_s: np.ndarray, values: np.ndarray, spans: int) -> np.ndarray:
    """The places of the ends, and of the lowest and highest value in each of so many equal spans of time."""
    if len(t_s) <= 2 * spans:
        return np.arange(len(t_s))
    firsts = np.unique(np.searchsorted(t_s, np.linspace(t_s[0], t_s[-1], spans, endpoint=False)))
    kept = [np.array([0, len(t_s) - 1])]
    for extreme in (np.fmin, np.fmax):
        extremes = extreme.reduceat(values, firsts)
        is_extreme = values == np.repeat(extremes, np.diff(firsts, append=len(values)))
        is_extreme[firsts] |= np.isnan(extremes)  # a span with no value stays a gap
        places = np.flatnonzero(is_extreme)
        kept.append(places[np.searchsorted(places, firsts)])
    return np.unique(np.concatenate(kept))


def outline(channel: Channel, scale: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """Points to draw, with every peak, and a break at each gap."""
    kept = peaks(channel.t_s, channel.values, 2 * _COLUMNS)
    t_s, values = channel.t_s[kept], channel.values[kept].astype(float)
    places = np.unique(np.searchsorted(t_s, channel.gaps_s.mean(axis=1)))
    values = scale * np.where(np.abs(values) < 1e300, values, np.nan)
    return np.insert(t_s, places, t_s[places - 1]), np.insert(values, places, np.nan)
