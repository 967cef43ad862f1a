"""Plumbing that any package may use and that knows nothing about skills. Import from its modules."""
