"""One vehicle at the far end of a link: what it last said, and requests that must be answered."""

import math
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, BinaryIO, NoReturn

from limphome.core.errors import InputError
from limphome.hil.mavlink.link import mavutil
from limphome.scenarios.missions import MissionItem

ANSWER_S, TRIES = 1.5, 3
HEARTBEAT_S = 10.0  # how long the first one may take
LISTING_S = 60.0  # for all of the parameters
PARAMETERS_AT_ONCE = 10  # more would overflow the autopilot's queue


def is_same(held: float, wanted: float) -> bool:
    """Whether a parameter has this value, as nearly as the link can tell."""
    return math.isclose(held, wanted, rel_tol=1e-5, abs_tol=1e-9)


class LinkError(InputError):
    """The vehicle is silent, or has refused a request."""


@dataclass
class _Request:
    message: Any
    description: str
    due_s: float = -math.inf
    tries: int = 0


class Station:
    """Sends nothing unless it is asked to. Requests return at once, and `settle` waits for their answers.

    `wait` lets a moment pass on `clock`. A simulation in lockstep hands in its own pair.
    """

    def __init__(
        self,
        link: Any,
        tlog: BinaryIO | None = None,
        wait: Callable[[], Any] | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.mav, self.names, self.clock = link.mav, mavutil().mavlink, clock
        self.latest: dict[str, Any] = {}
        self.parameters: dict[str, float] = {}
        self.texts: deque[str] = deque(maxlen=8)
        self.target: tuple[int, int] | None = None  # the autopilot's system and component
        self.boot_s = 0.0  # its clock, as last received
        self.wait = wait or (lambda: link.select(0.02))
        self._link, self._tlog, self._epoch_s = link, tlog, time.time() - clock()
        self.parse = link.mav.parse_buffer
        self._inbox: deque[Any] = deque()
        self._requests: dict[str | int, _Request] = {}  # by parameter name or command number
        self._complaints: list[str] = []
        self._unlisted: set[int] | None = set()  # the numbers of the parameters that are still to come
        self._rates_hz: dict[str, float] = {}
        link.handle_eof = link.handle_disconnect = self._hung_up

    def receive(self, until_boot_s: float = math.inf) -> list[Any]:
        """Take in what the autopilot has sent, up to that time on its clock, and return those messages."""
        if not self._inbox and (data := self._link.recv(65536)):
            self._inbox.extend(self.parse(data) or ())
        received = []
        while self._inbox and self.boot_s < until_boot_s:
            if self._take(message := self._inbox.popleft()):
                received.append(message)
        if self._requests:
            self._repeat_requests()
        return received

    def until(self, is_done: Callable[[], Any], seconds: float, failure: str) -> None:
        """The seconds pass on our clock or the autopilot's, whichever is faster."""
        deadline_s, boot_deadline_s = self.clock() + seconds, (self.boot_s or math.inf) + seconds
        while not is_done():
            if self.clock() > deadline_s or self.boot_s > boot_deadline_s:
                raise LinkError(self.with_last_messages(failure))
            if not self.receive():
                self.wait()

    def pause(self, seconds: float) -> None:
        """On the autopilot's clock."""
        until_s = self.boot_s + seconds
        self.until(lambda: self.boot_s >= until_s, seconds + HEARTBEAT_S, "The vehicle has fallen silent.")

    def with_last_messages(self, failure: str) -> str:
        return "\n  ".join([f"{failure} Its last messages:", *self.texts]) if self.texts else failure

    def send_heartbeat(self) -> None:
        """The far end of a UDP link that we call knows of us only once we speak."""
        kind = self.names.MAV_TYPE_ONBOARD_CONTROLLER, self.names.MAV_AUTOPILOT_INVALID
        self.send(self.mav.heartbeat_encode(*kind, 0, 0, 0))

    def wait_heartbeat(self) -> None:
        """Wait for an autopilot's heartbeat. From then on, others on the link are ignored."""
        self.until(lambda: self.target, HEARTBEAT_S, f"No heartbeat came from a vehicle on {self._link.address}.")

    @property
    def is_armed(self) -> bool:
        return bool(self.latest["HEARTBEAT"].base_mode & self.names.MAV_MODE_FLAG_SAFETY_ARMED)

    @property
    def is_surface_vehicle(self) -> bool:
        return self.latest["HEARTBEAT"].type in (self.names.MAV_TYPE_GROUND_ROVER, self.names.MAV_TYPE_SURFACE_BOAT)

    @property
    def mode(self) -> str:
        return mavutil().mode_string_v10(self.latest["HEARTBEAT"])

    @property
    def modes(self) -> dict[str, int]:
        return mavutil().mode_mapping_byname(self.latest["HEARTBEAT"].type) or {}

    @property
    def is_settled(self) -> bool:
        return not self._requests

    @property
    def address(self) -> tuple[int, int]:
        assert self.target, "wait for its heartbeat first"
        return self.target

    def send(self, message: Any) -> None:
        self.mav.send(message)
        self._keep(message)

    def send_all(self, messages: Sequence[Any]) -> None:
        """In one write, which costs far less."""
        for message in messages:
            message.pack(self.mav)
            self.mav.seq = (self.mav.seq + 1) % 256
            self._keep(message)
        self._link.write(b"".join(each.get_msgbuf() for each in messages))

    def say(self, text: str) -> None:
        """A STATUSTEXT, which the autopilot logs and passes on to its ground stations."""
        line = f"limphome: {text}".encode("ascii", "replace")[:50]
        self.send(self.mav.statustext_encode(self.names.MAV_SEVERITY_WARNING, line))

    def set_parameters(self, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            message = self.mav.param_set_encode(*self.address, name.encode(), value, self.names.MAV_PARAM_TYPE_REAL32)
            self._ask(name, _Request(message, f"{name} = {value:g}"))

    def read_parameters(self, *names: str) -> dict[str, float]:
        """Those of these parameters that the autopilot has. It does not answer for any other."""
        self.settle()
        for name in names:
            self.parameters.pop(name, None)
            message = self.mav.param_request_read_encode(*self.address, name.encode(), -1)
            self._ask(name, _Request(message, name))
        self.until(lambda: self.is_settled, math.inf, "")
        self._complaints.clear()
        return {name: self.parameters[name] for name in names if name in self.parameters}

    def read_all_parameters(self) -> dict[str, float]:
        """All that the autopilot lists, which leaves out the features that are switched off."""
        self._unlisted = None
        for _ in range(TRIES):
            self.send(self.mav.param_request_list_encode(*self.address))
            with suppress(LinkError):
                self.until(lambda: self._unlisted == set(), LISTING_S, "")
                return dict(self.parameters)
        raise LinkError(self.with_last_messages("The autopilot did not list all of its parameters."))

    def command(self, name: str, *parameters: float) -> None:
        """`name` is a MAV_CMD without that prefix."""
        number = getattr(self.names, f"MAV_CMD_{name}")
        message = self.mav.command_long_encode(*self.address, number, 0, *[*parameters, *[0] * 7][:7])
        self._ask(number, _Request(message, f"the command {name}"))

    def set_mode(self, mode: str) -> None:
        if mode not in self.modes:
            raise LinkError(f"This vehicle has no {mode} mode.")
        self.command("DO_SET_MODE", self.names.MAV_MODE_FLAG_CUSTOM_MODE_ENABLED, self.modes[mode])

    def ask_for(self, rates_hz: Mapping[str, float]) -> None:
        """Have these messages sent so often, or as often as we have asked for before."""
        for name, rate_hz in rates_hz.items():
            self._rates_hz[name] = rate_hz = max(rate_hz, self._rates_hz.get(name, 0))
            self.command("SET_MESSAGE_INTERVAL", getattr(self.names, f"MAVLINK_MSG_ID_{name}"), 1e6 / rate_hz)
            self.settle()

    def settle(self) -> None:
        """Wait until every request has its answer."""
        self.until(lambda: self.is_settled, math.inf, "")
        self.check()

    def check(self) -> None:
        """Raise if a request has been refused, or has gone unanswered."""
        if self._complaints:
            complaints, self._complaints = " ".join(self._complaints), []
            raise LinkError(self.with_last_messages(complaints))

    def firmware(self) -> tuple[int, int, int, str]:
        """Major, minor and patch numbers, and a suffix such as '-dev'."""
        self.command("REQUEST_MESSAGE", self.names.MAVLINK_MSG_ID_AUTOPILOT_VERSION)
        self.until(lambda: "AUTOPILOT_VERSION" in self.latest, ANSWER_S * TRIES, "It tells no version.")
        major, minor, patch, stage = self.latest["AUTOPILOT_VERSION"].flight_sw_version.to_bytes(4)
        return major, minor, patch, "" if stage == 255 else "-beta" if stage else "-dev"

    def require_simulation(self, action: str) -> None:
        if not self.read_parameters("SIM_SPEEDUP"):
            raise LinkError(f"Refusing to {action}: this vehicle has no SIM_SPEEDUP, so it is no simulation.")

    def arm(self) -> None:
        self.require_simulation("arm")
        self.command("COMPONENT_ARM_DISARM", 1)
        self.settle()

    def upload(self, items: Sequence[MissionItem]) -> None:
        """Replace the mission. ArduPilot takes the first item for its home."""
        replies = ("MISSION_REQUEST", "MISSION_REQUEST_INT", "MISSION_ACK")
        for name in replies:
            self.latest.pop(name, None)
        self.send(self.mav.mission_count_encode(*self.address, len(items)))
        item = None
        while True:
            self.until(lambda: self.latest.keys() & replies, 2 * ANSWER_S * TRIES, "The mission upload stalled.")
            reply = self.latest.pop(next(name for name in replies if name in self.latest))
            if reply.get_type() == "MISSION_ACK":
                break
            item = items[reply.seq]
            place = round(item.latitude_deg * 1e7), round(item.longitude_deg * 1e7), item.altitude_m
            head = (*self.address, reply.seq, item.frame, item.command, 0, 1)
            self.send(self.mav.mission_item_int_encode(*head, *item.parameters, *place))
        if reply.type != self.names.MAV_MISSION_ACCEPTED:
            reason = self.names.enums["MAV_MISSION_RESULT"][reply.type].name
            where = f", at item {item.number} ({item.name})" if item else ""
            raise LinkError(f"The autopilot refused the mission of {len(items)} items{where}: {reason}.")

    def _hung_up(self) -> NoReturn:
        raise LinkError(self.with_last_messages(f"The vehicle on {self._link.address} closed the link."))

    def _keep(self, message: Any) -> None:
        if self._tlog:
            self._tlog.write(int((self._epoch_s + self.clock()) * 1e6).to_bytes(8) + message.get_msgbuf())

    def _take(self, message: Any) -> bool:
        """Returns whether it is the autopilot's."""
        name, sender = message.get_type(), (message.get_srcSystem(), message.get_srcComponent())
        if name == "BAD_DATA":
            return False
        self._keep(message)
        if not self.target and name == "HEARTBEAT" and self._link.probably_vehicle_heartbeat(message):
            self.target, self.mav.srcSystem = sender, sender[0]  # a companion belongs to its vehicle's system
        if sender != self.target:
            return False
        self.latest[name] = message
        if "time_boot_ms" in message.fieldnames:
            self.boot_s = message.time_boot_ms / 1000
        elif name == "STATUSTEXT" and message.text not in self.texts:
            self.texts.append(message.text)
        elif name == "PARAM_VALUE":
            self._take_parameter(message.param_id, message.param_value)
            if self._unlisted is None:
                self._unlisted = set(range(message.param_count))
            self._unlisted.discard(message.param_index)
        elif name == "COMMAND_ACK" and (request := self._requests.pop(message.command, None)):
            self._take_result(request, message.result)
        return True

    def _take_parameter(self, name: str, value: float) -> None:
        self.parameters[name] = value
        if request := self._requests.get(name):
            wanted = getattr(request.message, "param_value", value)
            if is_same(value, wanted):
                del self._requests[name]

    def _take_result(self, request: _Request, result: int) -> None:
        if result not in (self.names.MAV_RESULT_ACCEPTED, self.names.MAV_RESULT_IN_PROGRESS):
            self._complaints.append(f"The autopilot refused {request.description}.")

    def _ask(self, key: str | int, request: _Request) -> None:
        self._requests[key] = request
        self._repeat_requests()

    def _repeat_requests(self) -> None:
        now_s = self.clock()
        for key, request in list(self._requests.items())[:PARAMETERS_AT_ONCE]:
            if now_s < request.due_s:
                continue
            if request.tries == TRIES:
                del self._requests[key]
                kept = f": it stays {self.parameters[key]:g}" if key in self.parameters else ""
                self._complaints.append(f"The autopilot did not confirm {request.description}{kept}.")
            else:
                request.due_s, request.tries = now_s + ANSWER_S, request.tries + 1
                self.send(request.message)
