"""The tables that `python -m benchmarks` prints. Each is a function of the server's `Interfaces`."""
