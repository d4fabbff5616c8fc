"""MicroPython for a Raspberry Pi Pico: an ADXL345 on SPI as limphome's binary frames, over USB.

THIS HAS NOT BEEN RUN ON A BOARD. The tests run it on a computer, against an imitation of the chip.

Wiring: 3V3 to VCC, GND to GND, GP17 to CS, GP18 to SCL, GP19 to SDA, GP16 to SDO. An ESC's signal may go to GP15:
it gets the first command of each frame, as a one-way throttle. Copy this file to the board as main.py.
Commands are binary, so Ctrl-C is off after the first three seconds: stop the program within those to edit it.
"""

import select
import struct
import sys
import time
from binascii import crc32

import micropython
from machine import PWM, SPI, WDT, Pin

DEVID, BW_RATE, POWER_CTL, DATA_FORMAT = 0x00, 0x2C, 0x2D, 0x31
DATAX0, FIFO_CTL, FIFO_STATUS = 0x32, 0x38, 0x39
READ, SEVERAL = 0x80, 0x40
RATE_HZ, RATE_CODE, FIFO_SAMPLES = 1600, 0x0E, 32
FRAME_SAMPLES = 8
SYNC, HEADER_BYTES = b"\xa5\x5a", 11


class Accelerometer:
    def __init__(self):
        self.select = Pin(17, Pin.OUT, value=1)
        self.spi = SPI(0, 2_000_000, polarity=1, phase=1, sck=Pin(18), mosi=Pin(19), miso=Pin(16))
        if self.read(DEVID)[0] != 0xE5:
            raise OSError("No ADXL345 answers. Check the wiring.")
        # 16 g at 256 counts a g; the FIFO keeps the newest samples; start measuring.
        for setting in ((BW_RATE, RATE_CODE), (DATA_FORMAT, 0x0B), (FIFO_CTL, 0x80), (POWER_CTL, 0x08)):
            self.select(0)
            self.spi.write(bytes(setting))
            self.select(1)

    def read(self, register, count=1):
        self.select(0)
        self.spi.write(bytes([register | READ | (SEVERAL if count > 1 else 0)]))
        data = self.spi.read(count)
        self.select(1)
        return data


class Throttle:
    """It stops by itself when commands stop coming."""

    def __init__(self):
        self.pwm, self.received, self.until_ms = PWM(Pin(15)), b"", time.ticks_ms()
        self.pwm.freq(50)
        self.set(0)
        self.usb = select.poll()
        self.usb.register(sys.stdin, select.POLLIN)

    def set(self, share):
        self.pwm.duty_ns(1_000_000 + int(1_000_000 * min(max(share, 0), 1)))

    def update(self):
        while self.usb.poll(0):
            self.received += sys.stdin.buffer.read(1)
        while len(self.received) >= HEADER_BYTES:
            header, end = self.received[:HEADER_BYTES], HEADER_BYTES + 2 * self.received[4]
            is_command = header[:4] == SYNC + b"\x01c" and crc32(header[:-1]) & 0xFF == header[-1]
            if is_command and len(self.received) < end + 4:
                break
            if is_command and self.received[end : end + 4] == struct.pack("<I", crc32(self.received[:end])):
                timeout_ms, command = struct.unpack_from("<hh", self.received, HEADER_BYTES)
                self.until_ms = time.ticks_add(time.ticks_ms(), timeout_ms)
                self.set(command / 10_000)
                self.received = self.received[end + 4 :]
            else:
                self.received = self.received[1:]
        if time.ticks_diff(time.ticks_ms(), self.until_ms) > 0:
            self.set(0)


def frame(number, payload):
    header = struct.pack("<2sB1sBBI", SYNC, 1, b"h", 3, len(payload) // 6, number & 0xFFFFFFFF)
    body = header + bytes([crc32(header) & 0xFF]) + payload
    return body + struct.pack("<I", crc32(body))


def main():
    throttle, sensor = Throttle(), Accelerometer()
    time.sleep(3)
    micropython.kbd_intr(-1)
    watchdog = WDT(timeout=1000)  # if a write hangs, the board restarts and the ESC loses its signal
    number, read_us = 0, time.ticks_us()
    while True:
        watchdog.feed()
        throttle.update()
        waiting = sensor.read(FIFO_STATUS)[0] & 0x3F
        if waiting < FRAME_SAMPLES:
            continue
        now_us = time.ticks_us()
        if waiting >= FIFO_SAMPLES:  # it has overflowed: skip the numbers of the lost samples
            number += max(0, time.ticks_diff(now_us, read_us) * RATE_HZ // 1_000_000 - waiting)
        sys.stdout.buffer.write(frame(number, b"".join(sensor.read(DATAX0, 6) for _ in range(waiting))))
        number, read_us = number + waiting, now_us


if __name__ == "__main__":
    main()
