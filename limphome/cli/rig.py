"""The rig commands."""

import typer

app = typer.Typer()
