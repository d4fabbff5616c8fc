"""The built-in scenarios and vehicles: finding them, listing them and copying them."""

from pathlib import Path

from limphome.core.errors import InputError, suggest
from limphome.core.output import whole_file

_PACKAGE = Path(__file__).parent.parent
SCENARIOS = {path.stem: path for path in sorted((_PACKAGE / "scenarios" / "library").glob("*.toml"))}
VEHICLES = {path.stem: path for path in sorted(_PACKAGE.glob("dynamics/*/vehicles/*.toml"), key=lambda path: path.name)}


def is_scenario(name: str | Path) -> bool:
    """Whether this names a scenario, as opposed to recorded data."""
    return str(name) in SCENARIOS or Path(name).suffix.lower() == ".toml"


def find(name: str | Path, built_in: dict[str, Path], what: str, folder: Path = Path()) -> Path:
    """The file of a built-in name, or else the path, counted from `folder`."""
    if str(name) in built_in:
        return built_in[str(name)]
    path = folder / Path(name).expanduser()
    if not path.is_file():
        near = [f"{name}.toml"] if Path(f"{path}.toml").is_file() else []
        raise InputError(
            f"There is no {what} file or built-in {what} '{name}'. {suggest(str(name), [*near, *built_in])}"
        )
    return path


def new(file: str | Path, source: str = "usv-port-propeller") -> Path:
    """Write a commented copy of a built-in scenario or vehicle to edit. An existing file is refused."""
    built_in = SCENARIOS | VEHICLES
    if source not in built_in:
        raise InputError(f"There is no built-in scenario or vehicle '{source}'. {suggest(source, built_in)}")
    path = Path(file)
    if path.exists():
        raise InputError(f"{path} already exists. Choose another name, or remove it first.")
    with whole_file(path) as scratch:
        scratch.write_bytes(built_in[source].read_bytes())
    return path
