"""Fault injection (power cuts, a noisy serial link and a long run), for the tests and for `make bench NAME=faults`."""
