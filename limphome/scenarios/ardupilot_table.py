"""The `[ardupilot]` table of a scenario."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from limphome.core.typed_files import NonNegative, TomlTable


class ArduPilotTable(TomlTable):
    """Settings for `controller = "ardupilot"`. docs/ardupilot.md describes each."""

    response: Literal["servos", "mavlink"] | None = None
    physics: Literal["limphome", "ardupilot"] = "limphome"
    binary: str | None = None
    address: str | None = None
    origin_deg: Annotated[list[float], Field(min_length=2, max_length=2)] | None = None
    parameter_file: str | None = None
    parameters: dict[str, float] = Field(default_factory=dict)
    relay: Annotated[list[str], Field(max_length=2)] = Field(default_factory=list)
    speedup: Annotated[float, Field(ge=0.1, le=1000)] | None = None
    rc_loss_at_s: NonNegative | None = None

    @property
    def reaches_servos(self) -> bool:
        return self.physics == "limphome" and self.response != "mavlink"

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.physics == "ardupilot" and self.response == "servos":
            raise ValueError('the servos of ArduPilot\'s own models are out of reach: use response = "mavlink".')
        if self.address and self.physics != "ardupilot":
            raise ValueError('a SITL that is already running flies its own model: add physics = "ardupilot".')
        if self.address and (self.relay or self.speedup or self.binary):
            raise ValueError("a SITL that is already running was started its own way: drop binary, relay and speedup.")
        if self.rc_loss_at_s is not None and self.physics != "ardupilot":
            raise ValueError('rc_loss_at_s is a fault of ArduPilot\'s own models: add physics = "ardupilot".')
        if self.origin_deg and (abs(self.origin_deg[0]) > 85 or abs(self.origin_deg[1]) > 180):
            raise ValueError("origin_deg is [latitude, longitude], within 85° of the equator.")
        return self
