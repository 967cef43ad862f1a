"""A release stores absolute paths, and names folders and rows by hashes of them. A recording has placeholders."""

import hashlib
import re

_HASH_LENGTHS = (24, 16, 12)


def with_placeholders(text, root, folders):
    for folder in folders:
        for length in _HASH_LENGTHS:
            text = text.replace(_hash(folder)[:length], f"<<hash {length} {folder.relative_to(root)}>>")
    return text.replace(str(root), "<<root>>")


def filled_in(text, root):
    text = re.sub(r"<<hash (\d+) (\S+?)>>", lambda found: _hash(root / found[2])[: int(found[1])], text)
    return text.replace("<<root>>", str(root))


def _hash(path):
    return hashlib.sha256(bytes(path)).hexdigest()
