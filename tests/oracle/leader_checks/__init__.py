"""The parts of check_collectives.py."""
