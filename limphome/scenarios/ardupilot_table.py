"""The `[ardupilot]` table of a scenario."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from limphome.core.typed_files import NonNegative, TomlTable


class ArduPilotTable(TomlTable):
    """Settings for `controller = "ardupilot"`."""

    response: Literal["servos", "mavlink"] | None = None
    """`"mavlink"` keeps limphome away from the servos. The default is `"servos"` where possible."""
    physics: Literal["limphome", "ardupilot"] = "limphome"
    """`"ardupilot"` flies SITL's own models."""
    binary: str | None = None
    """The SITL program."""
    address: str | None = None
    """A SITL that is already running, such as `"tcp:5762"`."""
    origin_deg: Annotated[list[float], Field(min_length=2, max_length=2)] | None = None
    """The latitude and longitude of (0, 0). By default, the mission's home or Canberra."""
    parameter_file: str | None = None
    """A `.parm` or `.param` file, or a log."""
    parameters: dict[str, float] = Field(default_factory=dict)
    """More parameters, which override the file's."""
    relay: Annotated[list[str], Field(max_length=2)] = Field(default_factory=list)
    """Up to two addresses for ground stations."""
    speedup: Annotated[float, Field(ge=0.1, le=1000)] | None = None
    """Times real time. By default it is unlimited, 1 with `relay`, and 10 on SITL's own models."""
    rc_loss_at_s: NonNegative | None = None
    """When the RC receiver falls silent, on SITL's own models."""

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
