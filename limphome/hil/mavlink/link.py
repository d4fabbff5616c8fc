"""Opening a MAVLink link from the address that a user types."""

import os
import re
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from limphome.core.errors import InputError, import_extra

LOOPBACK = "127.0.0.1"
OWN_SYSTEM, OWN_COMPONENT = 254, 191  # an onboard computer
GROUND_STATION = 255  # ArduPilot takes RC overrides from this system alone
DEFAULT_BAUD = 57600

_NETWORK = re.compile(r"(?:(udp|udpin|udpout|tcp|tcpin):)?(?:([\w.-]+):)?(\d+)")
_SERIAL = re.compile(r"(?:serial:)?(/[^,]+|COM\d+)(?:,(\d+))?")


@cache
def mavutil() -> ModuleType:
    """pymavlink's connections, speaking MAVLink 2. The constants and messages are in its `mavlink`."""
    os.environ["MAVLINK20"] = "1"  # pymavlink has no other switch
    module = import_extra("pymavlink.mavutil", "hil")
    module.set_dialect("all")
    return module


def connect(address: str) -> Any:
    """A pymavlink connection to `[udp|udpout|tcp|tcpin:][HOST:]PORT`, or to a serial port `DEVICE[,BAUD]`.

    `udp`, the default, and `tcpin` listen; `udpout` and `tcp` call. The host is loopback unless it is stated.
    """
    network, serial = _NETWORK.fullmatch(address), _SERIAL.fullmatch(address)
    sender = {"source_system": OWN_SYSTEM, "source_component": OWN_COMPONENT}
    try:
        if network and int(network[3]) < 65536:
            device = f"{network[1] or 'udp'}:{network[2] or LOOPBACK}:{network[3]}"
            return mavutil().mavlink_connection(device, retries=0, **sender)
        if serial and not Path(serial[1]).is_file():
            return mavutil().mavserial(serial[1], baud=int(serial[2] or DEFAULT_BAUD), **sender)
    except OSError as error:
        raise InputError(f"Cannot open the MAVLink link {address}: {error.strerror or error}.") from None
    raise InputError(
        f"'{address}' is no MAVLink address. Give udp:PORT to listen, tcp:HOST:PORT or udpout:HOST:PORT to "
        "call, or a serial port such as /dev/ttyUSB0,57600."
    )
