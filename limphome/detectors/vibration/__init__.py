"""What the vibration methods share: sensors, shaft speed, orders, the healthy baseline and the alarm."""
