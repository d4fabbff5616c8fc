"""The `[rig]` table of a scenario."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from limphome.core.typed_files import Positive, TomlTable


class RigSensor(TomlTable):
    """One `[[rig.sensors]]` table: a live source, its detector, and the propellers that it stands for."""

    source: str
    detector: str
    """A detector file."""
    target: str | list[str] | None = None
    """The propeller that the sensor stands for, or a list of them."""
    columns: list[str] = Field(default_factory=list)
    format: str | None = None
    rate_hz: Positive | None = None
    esc: str | None = None


class RigOutputs(TomlTable):
    """The `[rig.outputs]` table: commands back to the rig."""

    enabled: bool = False
    to: str
    """`serial:PORT`, `udp:[HOST:]PORT` or `mavlink:ADDRESS`."""
    actuators: Annotated[list[str], Field(min_length=1, max_length=16)]
    """Whose commands to send."""
    limit: Annotated[float, Field(gt=0, le=1)] = 0.25
    """The largest command, as a share of full travel."""
    timeout_s: Annotated[float, Field(ge=0.05, le=2)] = 0.4
    """How long the rig may hold a command."""
    channels: list[Annotated[int, Field(ge=1, le=16)]] = Field(default_factory=list)
    """For MAVLink, an RC channel for each actuator."""
    system: Annotated[int, Field(ge=1, le=254)] = 1
    """The autopilot's MAVLink ID."""

    @model_validator(mode="after")
    def _can_be_sent(self) -> Self:
        kind = self.to.partition(":")[0]
        if kind not in ("serial", "udp", "mavlink"):
            raise ValueError(f"'to' must be serial:PORT, udp:PORT or mavlink:ADDRESS, not '{self.to}'.")
        wanted = len(self.actuators) if kind == "mavlink" else 0
        if not len(set(self.channels)) == len(self.channels) == wanted:
            raise ValueError("'channels' gives each actuator an RC channel of its own, for MAVLink and only for that.")
        return self


class RigTable(TomlTable):
    """Live sensors and outputs. With this table the loop keeps wall-clock time, unless it replays a recorded run."""

    sensors: Annotated[list[RigSensor], Field(max_length=16)] = Field(default_factory=list)
    """The keys without a note are the options of `limphome rig watch`."""
    outputs: RigOutputs | None = None
    """Commands to the rig's motors. None is sent unless `enabled` is true."""
    replay: str | None = None
    """The result folder of an earlier run, to play back."""

    @model_validator(mode="after")
    def _has_something_to_replay(self) -> Self:
        if self.replay and not self.sensors:
            raise ValueError("a replay needs the [[rig.sensors]] of the recorded run.")
        return self
