"""How a scenario names a user's class."""


def names_a_class(name: str) -> bool:
    """Whether this has the form "module:Class" or "file.py:Class"."""
    source, _, attribute = name.rpartition(":")
    return attribute.isidentifier() and (source.endswith(".py") or all(map(str.isidentifier, source.split("."))))


def name_of(users_class: type) -> str:
    return f"{users_class.__module__}:{users_class.__name__}"
