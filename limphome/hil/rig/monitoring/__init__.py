"""A live sensor on an even clock: checked, recorded, watched by a detector and displayed."""
