"""Why an aircraft's file does not trim, in terms of its keys."""

import numpy as np

from limphome.dynamics.aircraft.file import Aircraft

WEIGHT_KEYS = ["airframe.mass_kg", "airframe.wing_area_m2"]
LIFT_KEYS = [*WEIGHT_KEYS, "airframe.stall_angle_deg", "aerodynamics.lift_zero", "aerodynamics.lift_alpha"]
_DRAG_KEYS = [*WEIGHT_KEYS, "airframe.span_m", "aerodynamics.drag_least", "drag_least_at_lift", "oswald_efficiency"]
_PITCH_KEYS = ["aerodynamics.pitch_zero", "pitch_alpha", "airframe.aerodynamic_centre_x_m", "chord_m"]
_PROPELLER_KEYS = ("diameter_m", "thrust_coefficient_of_j", "power_coefficient_of_j", "max_advance_ratio")


def windmilling_fault(vehicle: Aircraft) -> str | None:
    """A propeller windmills where its power coefficient is zero, so a glide needs that within the curve's range."""
    for index, engine in enumerate(vehicle.engines):
        curve, end = engine.power_coefficient_of_j, engine.max_advance_ratio
        if np.polyval(curve, end) > 0:
            zeros = [root.real for root in np.roots(curve) if root.imag == 0 and root.real > 0]
            if not zeros:
                return f"engines.{index}.power_coefficient_of_j must fall to zero, where the propeller windmills."
            if min(zeros) < end:
                return (
                    f"engines.{index}.max_advance_ratio = {end:g} reaches to where power_coefficient_of_j turns "
                    f"positive again. Set it a little past that curve's first zero, {min(zeros):.3f}."
                )
            return (
                f"engines.{index}.max_advance_ratio = {end:g} stops short of the zero of power_coefficient_of_j, "
                f"where the propeller windmills. Set it a little past {min(zeros):.3f}."
            )
    return None


def keys_behind(vehicle: Aircraft, limits: list[str]) -> list[str]:
    """The keys that set these limits of a trim, or the force that they work against."""
    engine_places = [f"engines.{index}.{key}" for index in range(len(vehicle.engines)) for key in ("y_m", "turns")]
    keys = {
        "angle of attack": LIFT_KEYS,
        "pitch": ["engines.0.power_of_throttle_w", *_PROPELLER_KEYS, *_DRAG_KEYS],
        "sideslip": ["airframe.max_sideslip_deg", "aerodynamics.yaw_beta", *engine_places],
        "bank": ["aerodynamics.side_beta", *engine_places],
    }
    for index, engine in enumerate(vehicle.engines):
        keys[engine.name] = [f"engines.{index}.power_of_throttle_w", *_PROPELLER_KEYS, *_DRAG_KEYS]
        keys[f"{engine.name} speed"] = [f"engines.{index}.max_rpm", *_PROPELLER_KEYS, "power_of_throttle_w", *LIFT_KEYS]
    for index, surface in enumerate(vehicle.surfaces):
        axes = [axis for axis in ("roll", "pitch", "yaw") if getattr(surface, axis)]
        against = [*_PITCH_KEYS, "engines.0.z_m"] if surface.pitch else engine_places
        keys[surface.name] = [f"surfaces.{index}.travel_deg", "neutral_deg", *axes, *against]
    if not limits:  # a search that ends at none has most often been given forces or arms of the wrong size
        return list(dict.fromkeys([*keys["pitch"], *engine_places, "engines.0.z_m", "rotor_inertia_kgm2"]))
    return list(dict.fromkeys(key for limit in limits for key in keys[limit]))
