"""The commands train and detect."""

import typer

app = typer.Typer()
