"""The `residual` method where actuator commands are known: relations that healthy motion obeys, and who broke them."""
