"""The MicroPython firmware: the sampling loop, the model slots, the RPC server and the sensor drivers."""
