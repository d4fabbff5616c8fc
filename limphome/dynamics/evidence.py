"""The tables of a vehicle file that say how far it can be trusted. `limphome fit` writes them."""

from typing import Annotated

from pydantic import Field

from limphome.core.typed_files import NonNegative, Positive, TomlTable


class FitTable(TomlTable):
    """How the logs' commands had to be read. It changes no simulation."""

    swapped: list[Annotated[list[str], Field(min_length=2, max_length=2)]] = Field(default_factory=list)
    reversed: list[str] = Field(default_factory=list)  # after the swaps
    output_exponent: Positive = 1.0  # a thruster's speed goes as its share of the pulse range, to this power


class ValidationTable(TomlTable):
    """How well it predicted logs from their commands."""

    vehicle: str  # the digest of the values that were validated
    logs: str  # in words
    horizon_s: Positive
    median_error_m: NonNegative | None = None  # of the position, if the logs had it
    p90_error_m: NonNegative | None = None
    constant_velocity_error_m: NonNegative | None = None  # the median
    r2: dict[str, float] = Field(default_factory=dict)

    def sentence(self) -> str:
        figures = [f"R² is {min(self.r2.values()):.2f} or more for its body rates"] if self.r2 else []
        if None not in (errors_m := (self.median_error_m, self.p90_error_m, self.constant_velocity_error_m)):
            position = "its position is {:g} m off at the median and {:g} m at the 90th percentile"
            figures.insert(0, f"{position}, against {{:g}} m for constant velocity".format(*errors_m))
        return (
            f"Validated on {self.logs}. After {self.horizon_s:g} s, {', and '.join(figures) or 'nothing was compared'}."
        )


class Spread(TomlTable):
    """One fitted unknown. Its error is `deviation` times a sum of independent normal numbers, weighted by `mix`."""

    keys: Annotated[dict[str, float], Field(min_length=1)]  # each one's share of the error
    deviation: NonNegative
    relative: bool = False  # whether the error is that of the logarithm
    shown: bool = True  # whether the logs showed it
    low: float | None = None
    high: float | None = None
    mix: list[float]  # its row of the Cholesky factor of the correlations


class UncertaintyTable(TomlTable):
    unknowns: Annotated[list[Spread], Field(min_length=1)]
