"""Runs in the peers' environment: for each line of input, reads a flat library with deepagents and prints the count."""

import logging
import sys

from deepagents.backends import FilesystemBackend
from deepagents.middleware.skills import _list_skills

logging.disable()
for _ in sys.stdin:
    print(len(_list_skills(FilesystemBackend(virtual_mode=False), sys.argv[1])), flush=True)
