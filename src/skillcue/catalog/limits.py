"""What the catalog refuses to read. Each limit is far above the largest seen in 4,113 public skills."""

from typing import TYPE_CHECKING, Any

from skillcue.catalog.finding import UnreadableFileError
from skillcue.support.files import MEGABYTE

if TYPE_CHECKING:
    from yaml import Node

FILE_BYTES = 4 * MEGABYTE  # largest seen: 294 KB
FRONTMATTER_CHARACTERS = 64 * 1024  # largest seen: 2.2 KB
NESTING = 64
VALUES = 20_000  # in one frontmatter, once aliases are expanded
CASE_VALUES = 2_000_000  # the same, in one case file
FOLDERS = 300_000  # walked under one root
FOLDER_DEPTH = 40  # deepest seen: 6


def too_deep_error(line: int = 1) -> UnreadableFileError:
    return UnreadableFileError("too-deep", f"it nests past the limit of {NESTING} levels. Flatten it.", line)


class YamlBuilder:
    """Turns YAML nodes into plain values, within the limits: a few aliases can expand into millions of values.

    Scalars stay text, so `1.10` and `no` are read as typed.
    """

    def __init__(self, max_values: int) -> None:
        self._max_values = max_values
        self._count = 0

    def build(self, node: "Node", line: int = 1, depth: int = 0) -> Any:
        """`line` is where an error is reported."""
        self._count += 1
        if self._count > self._max_values:
            message = f"its YAML expands to more than {self._max_values:,} values. Remove its aliases."
            raise UnreadableFileError("too-many-values", message, line)
        if depth > NESTING:
            raise too_deep_error(line)
        if isinstance(node.value, str):
            return self._scalar(node)
        if getattr(node, "id", "") == "sequence":
            return [self.build(item, line, depth + 1) for item in node.value]
        return self._mapping(node, line, depth + 1)

    def _scalar(self, node: "Node") -> Any:
        return node.value

    def _mapping(self, node: "Node", line: int, depth: int) -> dict[str, Any]:
        return {key.value: self.build(item, line, depth) for key, item in node.value if isinstance(key.value, str)}
