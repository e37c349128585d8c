"""The `record` and `monitor` commands, which work on live sensor data."""
