"""The simulated world: vehicles, their actuators and sensors, weather and faults."""
