"""What every layer uses: compiled code, maths, units, errors, typed files and output."""
