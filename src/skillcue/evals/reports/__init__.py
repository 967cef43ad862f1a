"""An eval's or a diff's result for the terminal, or as JSON, JUnit XML, Markdown or one HTML page."""
