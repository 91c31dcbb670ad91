"""Starts real sidecars for the end-to-end, conformance and benchmark suites."""
