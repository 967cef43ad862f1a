"""Argument parsing and printing. The logic lives in the other packages."""
