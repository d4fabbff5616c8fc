"""The commands inspect and convert."""

import typer

app = typer.Typer()
