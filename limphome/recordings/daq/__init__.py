"""The files of data acquisition software, which hold named arrays."""
