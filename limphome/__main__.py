"""`python -m limphome` is the `limphome` command."""

from limphome.cli import main

main()
