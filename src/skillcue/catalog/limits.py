"""What the catalog refuses to read. Each limit is far above the largest seen in 4,113 public skills."""

from skillcue.support.files import MEGABYTE

FILE_BYTES = 4 * MEGABYTE  # largest seen: 294 KB
FRONTMATTER_CHARACTERS = 64 * 1024  # largest seen: 2.2 KB
NESTING = 64
VALUES = 20_000  # in one frontmatter, once aliases are expanded
FOLDERS = 300_000  # walked under one root
FOLDER_DEPTH = 40  # deepest seen: 6
