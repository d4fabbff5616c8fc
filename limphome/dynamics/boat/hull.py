"""A boat's hull: its `[hull]` table, and the water's reaction to its motion.

Three kinds of term add up: plain damping on each axis, hydrodynamic derivatives in SI units (Fossen 2021), and the
MMG model's primed ones (Yasukawa and Yoshimura 2015).
"""

import math
import re
from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from limphome.core.compiled import inline
from limphome.core.maths import clip, length
from limphome.core.records import Integers, Record, Records, dtype_of, fill
from limphome.core.typed_files import NonNegative, Positive, TomlTable
from limphome.dynamics.parts import warn_of_inertia

SURGE, SWAY, YAW = range(3)
MAX_TERMS = 40
TIGHTEST_TURN = 1.5  # r L / U, beyond any MMG test. In a tighter turn U is raised to match, so forces go as r².
MIRRORING_DRIFT = math.cos(math.radians(50))  # from this drift angle on, the hull blends into its mirror image

Effort = tuple[float, float, float]  # surge force, sway force and yaw moment

_FACTORS = ("1", "u", "v", "r", "|u|", "|v|", "|r|")
_FACTOR = r"\|[uvr]\||[uvr]"
_ADDED_MASSES = ("Xudot", "Yvdot", "Yrdot", "Nvdot", "Nrdot")
_PLAIN_KEYS = (
    *("added_mass_surge_kg", "added_mass_sway_kg", "added_inertia_kgm2"),
    *("surge_damping_nspm", "sway_damping_nspm", "yaw_damping_nms"),
)


class Mmg(TomlTable):
    """Primed values, on ½ρLdU² and its multiples of L."""

    mx: NonNegative = 0.0
    my: NonNegative = 0.0
    Jz: NonNegative = 0.0
    R0: Positive
    Xvv: float = 0.0
    Xvr: float = 0.0
    Xrr: float = 0.0
    Xvvvv: float = 0.0
    Yv: Annotated[float, Field(le=0)]
    Yr: float = 0.0
    Yvvv: float = 0.0
    Yvvr: float = 0.0
    Yvrr: float = 0.0
    Yrrr: float = 0.0
    Nv: float = 0.0
    Nr: Annotated[float, Field(le=0)]
    Nvvv: float = 0.0
    Nvvr: float = 0.0
    Nvrr: float = 0.0
    Nrrr: float = 0.0
    drift_x_m: float = 0.0
    """Where speed and drift angle are taken: 0, or −x_G to follow ShipMMG."""


class Derivative(Record):
    axis: int
    coefficient: float
    factors: Annotated[Integers, 4]  # places in _FACTORS


class HullCoefficients(Record):
    length_m: float
    m11: float  # the mass matrix, with the added mass: surge
    m22: float  # sway
    m23: float  # sway force for yaw acceleration
    m32: float  # and the reverse
    m33: float  # yaw
    surge_damping: float  # linear in speed
    sway_damping: float
    yaw_damping: float
    surge_drag: float  # quadratic in speed
    sway_drag: float
    yaw_drag: float
    mmg_scale: float  # ½ρLd, or zero with no MMG model
    mmg: Mmg
    count: int
    derivatives: Annotated[Records[Derivative], MAX_TERMS]


class Hull(TomlTable):
    length_m: Annotated[float, Field(gt=0, le=500)]
    draught_m: Positive
    water_density_kgpm3: Annotated[float, Field(ge=900, le=1300)] = 1024.0
    mass_kg: Positive
    yaw_inertia_kgm2: Positive
    centre_of_mass_x_m: float = 0.0
    added_mass_surge_kg: NonNegative | None = None
    added_mass_sway_kg: NonNegative | None = None
    added_inertia_kgm2: NonNegative | None = None
    surge_damping_nspm: NonNegative | None = None
    sway_damping_nspm: NonNegative | None = None
    yaw_damping_nms: NonNegative | None = None
    surge_drag_ns2pm2: NonNegative = 0.0
    sway_drag_ns2pm2: NonNegative = 0.0
    yaw_drag_nms2: NonNegative = 0.0
    frontal_windage_m2: NonNegative
    side_windage_m2: NonNegative
    windage_centre_x_m: float = 0.0
    windage_centre_shift_m: float = 0.0
    """How far the centre of windage moves towards a glancing wind."""
    wave_spectrum: Literal["low-pass", "band-pass"] = "low-pass"
    """`"band-pass"` has no slow wave forces, like a real sea. `"low-pass"` makes a lightly damped hull wander."""
    derivatives: Annotated[dict[str, float], Field(max_length=MAX_TERMS)] = Field(default_factory=dict)
    """More terms in SI units, by Fossen's names and signs: `Xudot`, `Yv`, `Nuv`, `"Y|r|v"` and so on."""
    mmg: Mmg | None = None
    """The MMG model's primed coefficients, about midship. They add to the hull's other terms."""

    @cached_property
    def coefficients(self) -> Any:
        """Its HullCoefficients, in a record that plain Python can hand to `hull_reaction`."""
        record = np.zeros(1, HullCoefficients.dtype).view(np.recarray)[0]
        set_up_hull(record, self, 1.0, lambda: 1.0, lambda: 1.0)
        return record

    def damping_law(self, axis: int, surge_mps: float) -> tuple[float, float]:
        """The linear and quadratic damping that match all the terms on one axis, for a boat at this speed."""
        hull = self.coefficients
        plain = [(hull.surge_damping, hull.surge_drag), (hull.sway_damping, hull.sway_drag)]
        linear, quadratic = map(float, [*plain, (hull.yaw_damping, hull.yaw_drag)][axis])
        if not self.derivatives and not self.mmg:
            return linear, quadratic
        speed = surge_mps * (1, 0.3, 0.5 / self.length_m)[axis]
        motions = [[(each, 0, 0), (surge_mps, each, 0), (surge_mps, 0, each)][axis] for each in (speed / 2, speed)]
        half, whole = (-float(_published_terms(hull, *motion)[axis]) / motion[axis] for motion in motions)
        more_linear = clip(2 * half - whole, 0.0, max(whole, 0.0))
        return linear + more_linear, quadratic + max(whole - more_linear, 0.0) / speed

    @field_validator("derivatives")
    @classmethod
    def _names_are_derivatives(cls, derivatives: dict[str, float]) -> dict[str, float]:
        for name, value in derivatives.items():
            if name not in _ADDED_MASSES and not re.fullmatch(f"[XYN]({_FACTOR}){{1,4}}", name):
                raise ValueError(
                    f"'{name}' is no derivative. A name is X, Y or N and up to four of u, v, r, |u|, |v| and |r|, "
                    f'as in Yv or "N|r|v", or one of {", ".join(_ADDED_MASSES)}.'
                )
            own = {"X": "u", "Y": "v", "N": "r"}[name[0]]
            if value > 0 and name[1:] in (own, f"{own}dot"):
                raise ValueError(f"{name} = {value:g} would drive the motion that it should resist. It is negative.")
        return derivatives

    @model_validator(mode="after")
    def _is_physical(self) -> Self:
        if not (self.derivatives or self.mmg) and (lack := [key for key in _PLAIN_KEYS if getattr(self, key) is None]):
            raise ValueError(f"'{lack[0]}' is missing. Only a hull with a derivatives or mmg table can do without it.")
        if self.mass_kg > (most := self.water_density_kgpm3 * self.length_m**2 * self.draught_m):
            raise ValueError(
                f"mass_kg = {self.mass_kg:g} cannot float: even a square hull of that length_m and draught_m "
                f"carries only {most:.0f} kg."
            )
        if self.yaw_inertia_kgm2 <= (least := self.mass_kg * self.centre_of_mass_x_m**2):
            raise ValueError(f"yaw_inertia_kgm2 is about the origin, so it must exceed {least:g}.")
        if self.yaw_inertia_kgm2 > (most := least + self.mass_kg * self.length_m**2 / 2):  # a square hull's corners
            warn_of_inertia(
                f"yaw_inertia_kgm2 = {self.yaw_inertia_kgm2:g} is over {most:.3g}, so mass_kg would lie outside a hull "
                "of that length_m."
            )
        hull = self.coefficients
        if 4 * hull.m22 * hull.m33 <= (hull.m23 + hull.m32) ** 2:
            raise ValueError("Yrdot and Nvdot are too large: the mass matrix is not positive definite.")
        if not any(self.damping_law(SURGE, 1.0)):
            raise ValueError("surge_damping_nspm and surge_drag_ns2pm2 cannot both be zero: nothing resists surge.")
        return self


def set_up_hull(
    record: HullCoefficients, hull: Hull, mass_share: float, off: Callable[[], float], more_off: Callable[[], float]
) -> None:
    """`off` gives the error of each plain coefficient in turn, and `more_off` that of each published one."""
    mass_kg, length_m = hull.mass_kg * mass_share, hull.length_m
    mmg_scale = hull.water_density_kgpm3 * length_m * hull.draught_m / 2 if hull.mmg else 0.0
    mmg = dict.fromkeys(Mmg.model_fields, 0.0) | {name: value * more_off() for name, value in hull.mmg or ()}
    given = {name: value * more_off() for name, value in sorted(hull.derivatives.items())}
    surge_kg, sway_kg, yaw_kgm2, *dampings = ((getattr(hull, key) or 0.0) * off() for key in _PLAIN_KEYS)
    fill(
        record,
        length_m=length_m,
        m11=mass_kg + surge_kg - given.pop("Xudot", 0) + mmg["mx"] * mmg_scale * length_m,
        m22=mass_kg + sway_kg - given.pop("Yvdot", 0) + mmg["my"] * mmg_scale * length_m,
        m23=mass_kg * hull.centre_of_mass_x_m - given.pop("Yrdot", 0),
        m32=mass_kg * hull.centre_of_mass_x_m - given.pop("Nvdot", 0),
        m33=hull.yaw_inertia_kgm2 * mass_share + yaw_kgm2 - given.pop("Nrdot", 0) + mmg["Jz"] * mmg_scale * length_m**3,
        **dict(zip(("surge_damping", "sway_damping", "yaw_damping"), dampings, strict=True)),
        surge_drag=hull.surge_drag_ns2pm2 * off(),
        sway_drag=hull.sway_drag_ns2pm2 * off(),
        yaw_drag=hull.yaw_drag_nms2 * off(),
        mmg_scale=mmg_scale,
        mmg=tuple(mmg[name] for name in dtype_of(Mmg).names or ()) if hull.mmg else 0,
        count=len(given),
    )
    for index, (name, value) in enumerate(given.items()):
        factors = [_FACTORS.index(each) for each in re.findall(_FACTOR, name)]
        record["derivatives"][index] = ("XYN".index(name[0]), value, [*factors, 0, 0, 0][:4])


@inline
def hull_reaction(hull: HullCoefficients, surge: float, sway: float, turn: float) -> Effort:
    """Coriolis terms, the Munk moment among them, and damping."""
    surge_momentum, sway_momentum = hull.m11 * surge, hull.m22 * sway + (hull.m23 + hull.m32) / 2 * turn
    surge_n = sway_momentum * turn - (hull.surge_damping + hull.surge_drag * abs(surge)) * surge
    sway_n = -surge_momentum * turn - (hull.sway_damping + hull.sway_drag * abs(sway)) * sway
    yaw_nm = surge_momentum * sway - sway_momentum * surge - (hull.yaw_damping + hull.yaw_drag * abs(turn)) * turn
    if hull.count or hull.mmg_scale:
        more = _published_terms(hull, surge, sway, turn)
        return surge_n + more[SURGE], sway_n + more[SWAY], yaw_nm + more[YAW]
    return surge_n, sway_n, yaw_nm


@inline
def flow_speed_mps(hull: HullCoefficients, surge: float, sway: float, turn: float) -> float:
    """The MMG model's U, kept from zero."""
    return max(length(surge, sway + hull.mmg.drift_x_m * turn), abs(turn) * hull.length_m / TIGHTEST_TURN, 1e-9)


@inline
def _published_terms(hull: HullCoefficients, surge: float, sway: float, turn: float) -> Effort:
    surge_n, sway_n, yaw_nm = _mmg_terms(hull, surge, sway, turn) if hull.mmg_scale else (0.0, 0.0, 0.0)
    values = (1.0, float(surge), float(sway), float(turn), abs(float(surge)), abs(float(sway)), abs(float(turn)))
    for index in range(hull.count):
        term = hull.derivatives[index]
        load = term.coefficient * values[term.factors[0]] * values[term.factors[1]]
        load *= values[term.factors[2]] * values[term.factors[3]]
        if term.axis == SURGE:
            surge_n += load
        elif term.axis == SWAY:
            sway_n += load
        else:
            yaw_nm += load
    return surge_n, sway_n, yaw_nm


@inline
def _mmg_terms(hull: HullCoefficients, surge: float, sway: float, turn: float) -> Effort:
    """Astern the hull is taken as its own mirror image, which turns round the terms that `ahead` multiplies."""
    mmg, speed = hull.mmg, flow_speed_mps(hull, surge, sway, turn)
    v, r, ahead = sway / speed, turn * hull.length_m / speed, clip(surge / speed / MIRRORING_DRIFT, -1.0, 1.0)
    vv, rr, scale = v * v, r * r, hull.mmg_scale * speed * speed
    x = ahead * (-mmg.R0 + mmg.Xvv * vv + mmg.Xrr * rr + mmg.Xvvvv * vv * vv) + mmg.Xvr * v * r
    y = (mmg.Yv + mmg.Yvvv * vv + mmg.Yvrr * rr) * v + ahead * (mmg.Yr + mmg.Yvvr * vv + mmg.Yrrr * rr) * r
    n = ahead * (mmg.Nv + mmg.Nvvv * vv + mmg.Nvrr * rr) * v + (mmg.Nr + mmg.Nvvr * vv + mmg.Nrrr * rr) * r
    munk_nm = (hull.m11 - hull.m22) * surge * sway  # Nv has it already
    return scale * x, scale * y, scale * hull.length_m * n - munk_nm
