"""What the pool refuses to unpack. Each limit is far above the largest of eleven public libraries."""

from skillcue.support.files import MEGABYTE

BYTES = 1024 * MEGABYTE
FILES = 100_000
PATH_DEPTH = 64
EXPANSION = 100
SMALL_BYTES = 64 * MEGABYTE
"""An archive may unpack to EXPANSION times its own size, or to this much if that is more."""
HEADER_BYTES = MEGABYTE
STALL_SECONDS = 60
