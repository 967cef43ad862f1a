"""A small taint analysis of Python, JavaScript and shell.

Code is interpreted over abstract `values`, which have a text as far as it is constant, and taints that say where they
came from. A source, such as an argument or a download, adds a taint. A sanitizer, such as quoting, removes it. A sink
runs, sends, writes or deletes a value, and that is where findings are made.

`scripts` picks the reader for a language: `shell`, or `dataflow` for Python and for what `javascript` translates into
Python's syntax tree. The readers look up each call in `libraries` and each command in `programs`. Those tables lead to
`effects`, which has the sinks for all languages, and rates them by what `addresses` knows of the host or the path.
"""
