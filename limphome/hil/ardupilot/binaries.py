"""Finding ArduPilot's SITL programs, and downloading its official builds."""

import os
import platform
import shutil
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.request import urlopen

from platformdirs import user_data_path

from limphome.core.errors import InputError, suggest
from limphome.core.output import progress, whole_file

FIRMWARE_SERVER = "https://firmware.ardupilot.org"
PROGRAMS = {"plane": "arduplane", "rover": "ardurover"}
_ELF = b"\x7fELF"


def install_folder() -> Path:
    return user_data_path("limphome") / "sitl"


def variable_for(firmware: str) -> str:
    return f"LIMPHOME_{PROGRAMS[firmware].upper()}"


def find_binary(firmware: str) -> Path:
    """From its environment variable, or else from PATH, or else from where `install` puts it."""
    program, variable = PROGRAMS[firmware], variable_for(firmware)
    if stated := os.environ.get(variable):
        if not (found := shutil.which(Path(stated).expanduser())):
            raise InputError(f"{variable} is '{stated}', which is not a program that can be run.")
    elif not (found := shutil.which(program) or shutil.which(install_folder() / program)):
        raise InputError(
            f"This needs ArduPilot's {program}. Download it with `limphome sitl install {firmware}`, "
            f"put your own build on PATH, or name it in {variable}."
        )
    return Path(found).absolute()


def program_at(path: Path) -> Path:
    if not shutil.which(path.absolute()):
        raise InputError(f"ardupilot.binary is '{path}', which is not a program that can be run.")
    return path.absolute()


def install(firmware: str, release: str, server: str, folder: Path) -> dict[str, Any]:
    """Whole or not at all."""
    if firmware not in PROGRAMS:
        raise InputError(f"There is no firmware '{firmware}'. {suggest(firmware, PROGRAMS)}")
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise InputError(
            "ArduPilot's official SITL builds are for Linux on x86-64, which WSL provides on Windows. "
            f"Here, build it yourself and name it in {variable_for(firmware)}."
        )
    program, channel = PROGRAMS[firmware], f"stable-{release}" if release[:1].isdigit() else release
    url = f"{server.rstrip('/')}/{firmware.title()}/{channel}/SITL_x86_64_linux_gnu/{program}"
    with whole_file(folder / program) as scratch:
        scratch.write_bytes(content := _download(url))
        scratch.chmod(0o755)
    return {"file": str(folder / program), "url": url, "bytes": len(content)}


def _download(url: str) -> bytes:
    content = bytearray()
    try:
        with urlopen(url, timeout=30) as response:
            size = int(response.headers.get("Content-Length", 0))
            with progress("Downloading", size) as advance:
                while block := response.read(1 << 16):
                    content += block
                    advance(len(block))
    except (OSError, ValueError, HTTPException) as error:
        raise InputError(f"Cannot download {url}: {error}.") from None
    if len(content) < size:
        raise InputError(f"The download of {url} broke off after {len(content):,} of {size:,} bytes.")
    if not content.startswith(_ELF):
        raise InputError(f"{url} is not a Linux program.")
    return bytes(content)
