"""The calls behind the commands, which join the parts of the package."""
