"""The commands. `main.GROUPS` says which module serves each."""
