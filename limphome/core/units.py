"""Units: one spelling for each, their sizes, and the units that channel names carry."""

import math
import re

STANDARD_GRAVITY_MPS2 = 9.80665

SECONDS_IN = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0, "d": 86400.0}
ACCELERATION_UNITS = {"m/s^2": 1.0, "mm/s^2": 1e-3, "g": STANDARD_GRAVITY_MPS2, "mg": STANDARD_GRAVITY_MPS2 / 1000}
SHAFT_SPEED_UNITS = {"rev/s": 1.0, "hz": 1.0, "rpm": 1 / 60, "rad/s": 1 / math.tau, "deg/s": 1 / 360}
FULL_TURN = {"rad": math.tau, "deg": 360.0}
_RAW_UNITS = dict.fromkeys(("", "counts", "lsb", "raw"), 1.0)

_SPELLINGS = {
    "s": "sec secs second seconds",
    "ms": "msec millis milliseconds",
    "us": "µs μs usec micros microseconds",
    "ns": "nsec nanos nanoseconds",
    "min": "minutes",
    "h": "hr hours",
    "d": "days",
    "m": "meters metres",
    "m/s^2": "m/s/s m/s2 m/s² m/s**2",
    "mm/s^2": "mm/s/s mm/s2 mm/s²",
    "deg": "° degree degrees degheading deglatitude deglongitude",
    "deg/s": "°/s dps",
    "rad": "radians",
    "degC": "°c ℃",
    "m/s": "mps",
    "rad/s": "radps",
    "rpm": "1/min",
    "Hz": "1/s",
}
_STANDARD = {other: unit for unit, others in _SPELLINGS.items() for other in [unit.lower(), *others.split()]}
_SUFFIXES = {
    **{unit: unit for unit in ("s", "ms", "us", "ns", "m", "rad", "deg", "rpm")},
    **{"mps": "m/s", "mps2": "m/s^2", "radps": "rad/s", "radps2": "rad/s^2", "hz": "Hz", "pa": "Pa"},
}
# One letter after an underscore is as often an axis, so these count only after a word that fits them.
_LETTER_SUFFIXES = {
    "T": r"magnetic.*_t",
    "N": r"(force|thrust|drag|lift|shortfall).*_n",
    "N m": r"(moment|torque|shortfall).*_nm",
    "W": r"power.*_w",
    "J": r"energy.*_j",
}
_OTHERS = "g v a n w k t c % - mg mv ma mm cm km ft kt kts fpm kg psi hpa kpa bar counts lsb raw km/h mm/s"
_KNOWN = {unit.lower() for unit in [*_SPELLINGS, *_STANDARD, *_SUFFIXES.values(), *_OTHERS.split()]}


def standard(unit: str) -> str:
    """The usual spelling of a unit. One that is not known stays as it is."""
    unit = unit.strip()
    return _STANDARD.get(unit.lower(), unit)


def conversion_factor(given: str, wanted: str) -> float | None:
    """What turns a value in one unit into the other, or None if they measure different things."""
    for sizes in (ACCELERATION_UNITS, SHAFT_SPEED_UNITS, _RAW_UNITS):
        if given.lower() in sizes and wanted.lower() in sizes:
            return sizes[given.lower()] / sizes[wanted.lower()]
    return 1.0 if given == wanted else None


def is_unit(text: str) -> bool:
    return bool(re.fullmatch(r"\(.*\)|\[.*\]", text)) or text.lower().partition(" ")[0] in _KNOWN


def unit_in_name(name: str) -> str:
    """The unit that a name ends in: rad/s for `port.shaft_radps`, and nothing for `X`."""
    name = name.lower()
    stem, _, suffix = name.replace(" ", "_").rpartition("_")
    if suffix in _SUFFIXES and (stem or suffix == "rpm") and not stem.endswith(("_m", "_rad", "_deg")):
        return _SUFFIXES[suffix]
    return next((unit for unit, pattern in _LETTER_SUFFIXES.items() if re.search(pattern + "$", name)), "")


def split_heading(heading: str) -> tuple[str, str]:
    """A column's name and unit: ('speed', 'm/s') for `speed [m/s]` or `speed (m/s)`. `q[0]` is all name."""
    match = re.fullmatch(r"(.+?)\s*(?:\[([^\[\]]*)\]|[(（]([^()]*)[)）])", heading)
    unit = match and (match[2] or match[3] or "")
    if match and unit and not unit.isdigit():
        return match[1], standard(unit)
    return heading, unit_in_name(heading)
