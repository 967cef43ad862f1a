"""Models by name: the providers' clients, their failures in one line, and the checks on what they send back."""
