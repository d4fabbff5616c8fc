"""Follow a running scenario with DroneKit, and make the aircraft bank more gently.

pip install dronekit future      # in an environment of its own
python watch_with_dronekit.py    # while `limphome run attach.toml` runs
"""

import collections
import collections.abc
import sys
import time

collections.MutableMapping = collections.abc.MutableMapping  # DroneKit 2.9.2 predates Python 3.10

import dronekit  # noqa: E402

SILENCE_S = 5

vehicle = dronekit.connect(sys.argv[1] if len(sys.argv) > 1 else "udpin:127.0.0.1:14551", wait_ready=True, timeout=120)
vehicle.add_message_listener("STATUSTEXT", lambda _vehicle, _name, message: print(f"  {message.text}"))
vehicle.parameters["ROLL_LIMIT_DEG"] = 40
print(f"{vehicle.version}, banking up to {vehicle.parameters['ROLL_LIMIT_DEG']:.0f}°")
while vehicle.last_heartbeat < SILENCE_S:
    height_m = vehicle.location.global_relative_frame.alt
    print(f"{vehicle.mode.name:8} {height_m:5.0f} m up at {vehicle.airspeed:4.1f} m/s")
    time.sleep(2)
vehicle.close()
