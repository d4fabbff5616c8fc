"""The commands run, list and new."""

import typer

app = typer.Typer()
