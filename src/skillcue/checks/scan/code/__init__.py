"""Reads code in Python, shell and JavaScript, and judges what it would do."""
