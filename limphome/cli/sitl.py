"""The sitl commands."""

import typer

app = typer.Typer()
