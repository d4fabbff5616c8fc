"""The detection methods, a file each."""
