"""How samples and commands are spelt on the wire."""
