"""What each kind of vehicle brings to a fit."""
