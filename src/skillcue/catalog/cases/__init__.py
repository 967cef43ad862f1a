"""Cases: which files hold them, their syntax and formats, and the skills that they name."""
