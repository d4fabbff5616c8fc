import binascii
import runpy
import struct
import sys
import types
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from limphome import InputError
from limphome.hil.rig.monitoring.checks import SensorChecks
from limphome.hil.rig.monitoring.journal import Journal
from limphome.hil.rig.monitoring.losses import Bridge, LossCounter
from limphome.hil.rig.monitoring.timing import RateMeter, usual_step
from limphome.hil.rig.protocols import frames
from limphome.hil.rig.protocols.lines import LineDecoder
from limphome.hil.rig.protocols.witmotion import WitMotionDecoder

DECODERS = {"frames": frames.FrameDecoder, "text": LineDecoder, "witmotion": WitMotionDecoder}
ROWS = st.lists(st.tuples(*[st.integers(-32768, 32767)] * 3), min_size=3, max_size=30)
CUTS = st.lists(st.integers(0, 900), max_size=20)


def packet(format, number, row):
    """Written from the layouts in docs/rig.md and WitMotion's, apart from the encoders."""
    if format == "text":
        return b"%d, %d,\t%d\r\n" % row
    if format == "witmotion":
        body = b"\x55\x51" + struct.pack("<4h", *row, 2500)
        return body + bytes([sum(body) % 256])
    header = b"\xa5\x5a\x01h\x03\x01" + struct.pack("<I", number % 2**32)
    body = header + bytes([binascii.crc32(header) % 256]) + struct.pack("<3h", *row)
    return body + struct.pack("<I", binascii.crc32(body))


def decode(format, data, cuts=(), columns="XYZ"):
    decoder, scale = DECODERS[format](tuple(columns), ()), 2048 if format == "witmotion" else 1
    blocks = [decoder(data[start:end]) for start, end in pairwise([0, *sorted(cuts), None])]
    pairs = (zip(each.numbers.tolist(), each.values * scale, strict=True) for each in blocks if len(each.values))
    return [(number, tuple(row.tolist())) for each in pairs for number, row in each]


@pytest.mark.parametrize("format", DECODERS)
@given(rows=ROWS, cuts=CUTS)
def test_a_stream_may_be_split_anywhere(format, rows, cuts):
    data = b"".join(packet(format, *each) for each in enumerate(rows))
    assert decode(format, data, cuts) == decode(format, data, range(len(data))) == list(enumerate(rows))


@pytest.mark.parametrize("format", DECODERS)
@given(rows=ROWS, cuts=CUTS, garbage=st.binary(max_size=200), where=st.integers(0, 200))
def test_samples_resume_after_garbage_however_it_is_split(format, rows, cuts, garbage, where):
    data = b"".join(packet(format, *each) for each in enumerate(rows))
    tail = [(number, 2, 3) for number in range(5)]
    data = data[:where] + garbage + data[where:] + b"".join(packet(format, 99 + row[0], row) for row in tail)
    found = decode(format, data, cuts)
    assert repr(found) == repr(decode(format, data))
    assert [row for _, row in found[-4:]] == tail[-4:]


@given(rows=ROWS, cuts=CUTS, damage=st.dictionaries(st.integers(0, 600), st.integers(1, 255), max_size=8))
def test_corruption_costs_just_the_frames_that_it_touches(rows, cuts, damage):
    data = bytearray(b"".join(packet("frames", *each) for each in enumerate(rows)))
    for place in filter(lambda place: place < len(data), damage):
        data[place] ^= damage[place]
    touched = {place // 21 for place in damage}
    assert decode("frames", bytes(data), cuts) == [each for each in enumerate(rows) if each[0] not in touched]


def test_frames_count_on_past_their_overflow_and_drop_repeats():
    numbers = [2**32 - 2, 2**32 - 1, 2**32 - 2, 2**32 + 1]
    found = decode("frames", b"".join(packet("frames", number, (1, 2, 3)) for number in numbers))
    assert np.diff([number for number, _ in found]).tolist() == [1, 2]


def test_a_witmotion_packet_with_a_wrong_sum_is_a_lost_sample():
    good, angles = packet("witmotion", 0, (2048, 0, -2048)), b"\x55\x53" + bytes(8) + b"\xa8"
    block = WitMotionDecoder((), ())(good + angles + good[:-1] + b"\0" + good)
    assert block.values.tolist() == [[1, 0, -1]] * 2
    assert block.numbers.tolist() == [0, 2]


@pytest.mark.parametrize(
    ("start", "line", "columns"),
    [
        ("ADXL345 ready\nax [g];ay [g]\n", "1.5;-2", ["ax [g]", "ay [g]"]),
        ("ax,ay\nmode:DIO, clock div:1\nSensor ready\n-2\n", "1.5,-2", ["ax", "ay"]),
        ("# hello\nRate: 1600\n", "x:1.5, y:-2", ["x", "y"]),
        (": 1.5  Y: -2  m/s^2\n", "X: 1.50  Y: -2.00  m/s^2 ", ["X", "Y"]),
        ("", "Acceleration X: 15e-1 m/s², Y: -2 m/s²", ["X", "Y"]),
        ("", "aX = 1.5g | aY = -2g", ["aX", "aY"]),
        ("", "X (g): 1.5\tY (g): -2", ["X (g)", "Y (g)"]),
        ("", '{"x": 1.5, "y": -2}', ["x", "y"]),
        ("x,y\n", "(1.5, -2)", ["x", "y"]),
    ],
)
def test_text_names_its_own_columns_after_any_banner(start, line, columns):
    decoder = LineDecoder((), ())
    block = decoder((start + f"{line}\r\n" * 4).encode())
    assert (block.values.tolist(), block.numbers.tolist()) == ([[1.5, -2]] * 4, [0, 1, 2, 3])
    assert decoder.columns == columns


def test_a_message_with_numbers_is_neither_a_sample_nor_a_loss():
    assert decode("text", b"1\n2\n3\nbattery: 3.7 V\n4\n", columns="X") == [(each, (each + 1,)) for each in range(4)]


def test_a_labelled_line_that_is_cut_is_a_lost_sample():
    found = decode("text", b"x:1 y:2\n" * 3 + b"x:1 y\nx:1 y:2\n", columns="XY")
    assert [number for number, _ in found] == [0, 1, 2, 4]


def test_two_sensors_on_alternate_lines_are_not_mixed():
    with pytest.raises(InputError, match="two kinds of line"):
        decode("text", b"gyro: 4,5,6\naccel: 1,2,3\n" * 5)


def test_an_unreadable_line_is_a_lost_sample():
    assert decode("text", b"3\n1,2,3\n1,2\n1,2,3\n\xff1,2,3\n1,2,3\n") == [(each, (1, 2, 3)) for each in (0, 2, 4)]


@pytest.mark.parametrize("format", ["text", "frames"])
def test_another_count_of_values_is_refused(format):
    with pytest.raises(InputError, match="3 values a sample, and 2 are expected"):
        decode(format, packet(format, 0, (1, 2, 3)) * 200, columns="XY")


@given(rate_hz=st.floats(200, 5000), seed=st.integers(0, 99), backlog_s=st.floats(0, 3))
def test_the_rate_is_measured_through_delays_and_a_first_backlog(rate_hz, seed, backlog_s):
    random, meter = np.random.default_rng(seed), RateMeter()
    sent_s = np.arange(0, backlog_s + 2, 0.005)
    delays_s = random.exponential(0.002, len(sent_s)) + 0.1 * (random.random(len(sent_s)) < 0.01)
    for each_s, arrived_s in zip(sent_s, np.maximum.accumulate(np.maximum(sent_s + delays_s, backlog_s)), strict=True):
        meter.add(each_s * rate_hz, arrived_s)
    assert meter.rate_hz == pytest.approx(rate_hz, rel=0.003)


def test_stamps_tell_losses_but_not_a_stray_digit_or_an_overflow():
    stamps = np.arange(1000) * 625.0
    counter = LossCounter(*usual_step(stamps), True)
    stamps[300] += 90_000
    stamps[700:] -= 2**32
    missing = counter.missing(np.delete(stamps, [100, 500, 501, 502]), 0.0, 1600, False)
    assert missing[missing > 0].tolist() == [1, 3]


def test_a_first_stamp_that_is_cut_is_no_loss():
    assert not LossCounter(1.0, 1.6, True).missing(np.array([12.0, 812, 813]), 0.0, 1000, False).any()


def test_stamps_in_whole_milliseconds_give_a_finer_rate():
    assert 1000 / usual_step(np.arange(3200) * 1000 // 1600)[0] == pytest.approx(1600, rel=1e-3)


def test_only_rare_and_short_losses_are_bridged():
    bridge, rows = Bridge(1000), np.array([[1.0], [5.0], [90.0]])
    bridge.extend(rows, 0)
    assert len(bridge.extend(rows, 21)) == 3
    assert bridge.extend(rows, 15).ravel().tolist() == [5] * 15 + [1, 5, 90]
    assert len(bridge.extend(rows, 15)) == 3


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda values: values, None),
        (lambda values: np.rint(values / 2), None),
        (lambda values: np.rint(values / 300), None),
        (lambda values: values * 0 + 7, "frozen"),
        (lambda values: np.clip(values, -100, 100), "clipped"),
        (lambda values: values * np.nan, "unreadable"),
    ],
)
def test_a_faulty_axis_is_named_and_kept_from_the_detector(spoil, fault):
    journal, samples = Journal(None), spoil(np.random.default_rng(0).normal(0, 100, (1, 1000)))
    SensorChecks(["X"], [0], 1000, journal).screen(0, samples)
    assert journal.faults.get("X") == fault
    assert np.isnan(samples[:, 200:]).all() == bool(fault)


def test_the_micropython_example_sends_frames_and_times_its_throttle_out(monkeypatch):
    board = types.SimpleNamespace(ms=0, pulses=[], sent=b"", register=None, incoming=bytearray())
    board.incoming += b"noise" + frames.encode_command([0.25], 0.1, 0)

    def spi_read(count):
        return {0x80: b"\xe5", 0xB9: b"\x08", 0xF2: struct.pack("<3h", 1, -2, 256)}[board.register]

    def send(data):
        board.sent, board.ms = board.sent + data, board.ms + 5
        if board.ms > 200:
            raise KeyboardInterrupt

    def anything(**methods):
        return lambda *arguments, **options: types.SimpleNamespace(**methods)

    pin = type("Pin", (), {"OUT": 1, "__init__": lambda *a, **k: None, "__call__": lambda *a: None})
    machine = types.SimpleNamespace(
        Pin=pin,
        SPI=anything(write=lambda data: setattr(board, "register", data[0]), read=spi_read),
        PWM=anything(freq=id, duty_ns=lambda ns: board.pulses.append((board.ms, ns))),
        WDT=anything(feed=lambda: None),
    )
    monkeypatch.setitem(sys.modules, "machine", machine)
    monkeypatch.setitem(sys.modules, "micropython", types.SimpleNamespace(kbd_intr=id))
    main = runpy.run_path(str(Path(__file__).parents[3] / "examples/rig/adxl345_pico.py"))["main"]
    ticks = {"ticks_ms": lambda: board.ms, "ticks_us": lambda: 1000 * board.ms}
    usb = anything(buffer=anything(write=send, read=lambda count: bytes([board.incoming.pop(0)]))())()
    main.__globals__.update(
        time=types.SimpleNamespace(sleep=id, ticks_add=int.__add__, ticks_diff=int.__sub__, **ticks),
        select=types.SimpleNamespace(POLLIN=1, poll=anything(register=lambda *a: None, poll=lambda ms: board.incoming)),
        sys=types.SimpleNamespace(stdin=usb, stdout=usb),
    )
    with pytest.raises(KeyboardInterrupt):
        main()
    assert decode("frames", board.sent) == [(number, (1, -2, 256)) for number in range(41 * 8)]
    assert board.pulses[:3] == [(0, 1_000_000), (0, 1_250_000), (105, 1_000_000)]
