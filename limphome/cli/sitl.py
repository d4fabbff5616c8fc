"""The commands sitl install and sitl inject."""

from pathlib import Path
from typing import Annotated

import typer

from limphome.cli.printing import AsJson, print_json, print_table

app = typer.Typer()
sitl = typer.Typer(help="Get ArduPilot's SITL, or break one that is running.", no_args_is_help=True)
app.add_typer(sitl, name="sitl")


@sitl.command()
def install(
    firmware: Annotated[str, typer.Argument(help="plane or rover.")] = "plane",
    release: Annotated[str, typer.Option(help="stable, beta, latest, or a version such as 4.6.2.")] = "stable",
    server: Annotated[str | None, typer.Option(help="A mirror of ArduPilot's firmware server.")] = None,
    out: Annotated[Path | None, typer.Option(help="The folder for it. Default: where scenarios look.")] = None,
    as_json: AsJson = False,
) -> None:
    """Download ArduPilot's official SITL build."""
    from limphome.api.sitl import install_sitl

    installed = install_sitl(firmware, release=release, server=server, out=out)
    if as_json:
        return print_json(installed)
    return print(f"Installed {installed['file']} from {installed['url']}.")


@sitl.command(context_settings={"ignore_unknown_options": True})  # a value may be negative
def inject(
    address: Annotated[str, typer.Argument(help="Its MAVLink address, such as tcp:5762 or udp:14550.")],
    fault: Annotated[
        str,
        typer.Argument(
            help="engine, left-thruster, right-thruster, aileron, elevator, rudder, vibration, gps, compass, "
            "airspeed, accelerometer, gyro or rc."
        ),
    ],
    value: Annotated[float | None, typer.Argument(help="Its size: see docs/ardupilot.md.")] = None,
    out: Annotated[Path | None, typer.Option(help="Also write the result to this file, as JSON.")] = None,
    as_json: AsJson = False,
) -> None:
    """Give a fault to a running SITL, by its SIM parameters."""
    from limphome.api.sitl import inject

    injected = inject(address, fault, value, out=out)
    if as_json:
        return print_json(injected)
    rows = [(name, f"{injected['before'][name]:g}", f"{each:g}") for name, each in injected["parameters"].items()]
    return print_table([f"ArduPilot {injected['firmware']}", "Before", "Now"], rows)
