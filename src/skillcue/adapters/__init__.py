"""The toolkit inside other frameworks. Each module imports its own framework, and none is imported here."""
