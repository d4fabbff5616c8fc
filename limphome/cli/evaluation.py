"""The commands evaluate and clean."""

import typer

app = typer.Typer()
