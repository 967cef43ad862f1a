"""What the shell and JavaScript readers share of tree-sitter."""

from tree_sitter import Node


def text_of(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""
