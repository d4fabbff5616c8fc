"""Getting ArduPilot's SITL, and breaking one that is already running."""

from contextlib import closing
from pathlib import Path
from typing import Any

from limphome.core.output import write_json
from limphome.hil.ardupilot import binaries


def install_sitl(
    firmware: str, *, release: str = "stable", server: str | None = None, out: str | Path | None = None
) -> dict[str, Any]:
    """Download ArduPilot's official SITL build of "plane" or "rover" to where scenarios find it, or to `out`.

    `release` is "stable", "beta", "latest" or a version such as "4.6.2". Returns `file`, `url` and `bytes`.
    """
    folder = Path(out) if out else binaries.install_folder()
    return binaries.install(firmware, release, binaries.FIRMWARE_SERVER if server is None else server, folder)


def inject(address: str, fault: str, value: float | None = None, *, out: str | Path | None = None) -> dict[str, Any]:
    """Give a fault, now, to the SITL at a MAVLink `address`. A vehicle that is no simulation is refused.

    Returns the `firmware`, the `parameters` that it has confirmed, and their values `before`. SITL saves them, so
    set those back, or restart it with `--wipe`. With `out`, write the same to that file as JSON.
    """
    from limphome.hil.ardupilot import sim_faults
    from limphome.hil.mavlink.link import connect
    from limphome.hil.mavlink.station import Station

    value = sim_faults.checked_value(fault, value)
    with closing(connect(address)) as link:
        station = Station(link)
        station.send_heartbeat()
        station.wait_heartbeat()
        station.require_simulation("inject a fault")
        firmware = station.firmware()
        parameters = sim_faults.parameters_of(fault, value, firmware)
        before = sim_faults.healthy_values(station, fault, parameters)
        station.set_parameters(parameters)
        station.settle()
    summary = {"fault": fault, "firmware": "{}.{}.{}{}".format(*firmware), "parameters": parameters, "before": before}
    if out:
        write_json(summary, Path(out))
    return summary
