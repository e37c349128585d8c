"""Runs a model on the host: samples to blocks, blocks to event records, records to events."""
