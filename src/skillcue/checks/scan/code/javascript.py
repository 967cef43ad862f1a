"""Parses JavaScript and TypeScript, and translates what matters to the flow of values into Python's syntax tree."""

import ast
import codecs
import functools
from typing import Any

from tree_sitter import Language, Node, Parser

from skillcue.checks.scan.code.syntax import text_of

_FUNCTIONS = ("function_declaration", "generator_function_declaration", "method_definition")
_LAMBDAS = ("arrow_function", "function_expression", "generator_function")
_WRAPPERS = ("parenthesized_expression", "await_expression", "as_expression", "non_null_expression")
_NAMES = ("identifier", "shorthand_property_identifier", "shorthand_property_identifier_pattern", "this", "import")
_BRANCHES = ("switch_statement", "while_statement", "for_statement", "catch_clause")
_CONSTANTS = {"true": True, "false": False, "null": None, "undefined": None}


@functools.cache
def _grammar(dialect: str) -> Language:
    if dialect == "javascript":
        import tree_sitter_javascript

        return Language(tree_sitter_javascript.language())
    import tree_sitter_typescript

    return Language(
        tree_sitter_typescript.language_tsx() if dialect == "tsx" else tree_sitter_typescript.language_typescript()
    )


def parse_javascript(source: bytes, dialect: str) -> tuple[list[ast.stmt], bool]:
    """The statements, and whether all of the source parsed."""
    root = Parser(_grammar(dialect)).parse(source).root_node
    return _block(root), not root.has_error


def _children(node: Node | None) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"] if node else []


def _block(node: Node | None) -> list[Any]:
    """A block's statements, with its functions first, since JavaScript hoists them."""
    return [_tree(child) for child in sorted(_children(node), key=lambda child: child.type not in _FUNCTIONS)]


def _tree(node: Node | None) -> Any:
    if node is None:
        return ast.Constant(None)
    kind, part, line = node.type, node.child_by_field_name, node.start_point.row + 1
    if kind in _NAMES:
        return ast.Name(text_of(node))
    if kind in _CONSTANTS:
        return ast.Constant(_CONSTANTS[kind])
    if kind in ("string_fragment", "number", "property_identifier"):
        return ast.Constant(text_of(node))
    if kind == "escape_sequence":
        return ast.Constant(
            codecs.decode(text_of(node).encode(), "unicode_escape", "replace")
            if text_of(node)[1] in "xun\\"
            else text_of(node)[1:]
        )
    if kind in ("string", "template_string", "template_substitution"):
        return ast.JoinedStr([_tree(child) for child in _children(node)])
    if kind in _WRAPPERS and _children(node):
        return _tree(_children(node)[0])
    if kind == "member_expression":
        return ast.Attribute(_tree(part("object")), text_of(part("property")))
    if kind == "subscript_expression":
        return ast.Subscript(_tree(part("object")), _tree(part("index")), lineno=line)
    if kind in ("call_expression", "new_expression"):
        callee = _tree(part("function") or part("constructor"))
        return ast.Call(callee, [_tree(child) for child in _children(part("arguments"))], [], lineno=line)
    if kind == "binary_expression":
        left, right, operator = _tree(part("left")), _tree(part("right")), text_of(part("operator"))
        if operator in ("+", "^"):
            return ast.BinOp(left, ast.Add() if operator == "+" else ast.BitXor(), right)
        return ast.BoolOp(ast.Or(), [left, right]) if operator in ("||", "??", "&&") else ast.Compare(left, [], [right])
    if kind == "ternary_expression":
        return ast.IfExp(_tree(part("condition")), _tree(part("consequence")), _tree(part("alternative")))
    if kind == "sequence_expression":
        *earlier, last = _block(node)
        return ast.IfExp(ast.List(earlier), last, last) if isinstance(last, ast.Name) else ast.List([*earlier, last])
    if kind in ("array", "array_pattern"):
        return ast.List([_tree(child) for child in _children(node)])
    if kind == "spread_element":
        return ast.Starred(_tree(node.named_children[-1]))
    if kind == "object":
        pairs = [
            (child.child_by_field_name("key"), child.child_by_field_name("value"), child) for child in _children(node)
        ]
        keys: list[Any] = [
            ast.Constant(text_of(key or whole.child_by_field_name("name") or whole)[:80].strip("\"'"))
            for key, _, whole in pairs
        ]
        return ast.Dict(keys, [_tree(value or whole) for _, value, whole in pairs])
    return _statement(node)


def _statement(node: Node) -> Any:
    kind, part = node.type, node.child_by_field_name
    if kind == "variable_declarator":
        return _binding(part("name"), _tree(part("value")))
    if kind == "assignment_expression":
        return ast.NamedExpr(_tree(part("left")), _tree(part("right")))
    if kind == "augmented_assignment_expression":
        return ast.AugAssign(_tree(part("left")), ast.Add(), _tree(part("right")))
    if kind in _FUNCTIONS or kind in _LAMBDAS:
        return _function(node)
    if kind in ("class_declaration", "class"):
        return ast.ClassDef(text_of(part("name")), [], [], _block(part("body")), [])
    if kind == "return_statement":
        return ast.Return(_tree(next(iter(_children(node)), None)))
    if kind == "for_in_statement":
        return ast.For(_tree(part("left")), _tree(part("right")), [_tree(part("body"))], [])
    if kind == "import_statement":
        return _import(node)
    if kind == "if_statement":
        return ast.If(_tree(part("condition")), [_tree(part("consequence"))], [_tree(part("alternative"))])
    if kind == "unary_expression":
        return ast.UnaryOp(ast.Not(), _tree(part("argument")))
    return ast.If(ast.Constant(True), _block(node), []) if kind in _BRANCHES else ast.List(_block(node))


def _binding(pattern: Node | None, value: Any) -> Any:
    """An assignment. `{ exec: run } = value` becomes `run = value.exec`."""
    if pattern is None or pattern.type != "object_pattern":
        return ast.Assign([_tree(pattern)], value, lineno=0)
    whole = ast.Name("{}")
    steps = [ast.Assign([whole], value, lineno=0)]
    for child in _children(pattern):
        key = child.child_by_field_name("key") or child.child_by_field_name("left") or child
        steps.append(_binding(child.child_by_field_name("value") or key, ast.Attribute(whole, text_of(key))))
    return ast.List(list[Any](steps))


def _function(node: Node) -> Any:
    part, method = node.child_by_field_name, node.type == "method_definition"
    names, body = ["this"] if method and node.parent and node.parent.type == "class_body" else [], []
    for index, parameter in enumerate([single] if (single := part("parameter")) else _children(part("parameters"))):
        pattern = parameter.child_by_field_name("pattern") or parameter.child_by_field_name("left") or parameter
        pattern = pattern.named_children[0] if pattern.type == "rest_pattern" else pattern
        names.append(text_of(pattern) if pattern.type == "identifier" else str(index))
        body += [] if pattern.type == "identifier" else [_binding(pattern, ast.Name(names[-1]))]
    parameters = ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])
    block = part("body")
    body += _block(block) if block and block.type == "statement_block" else [ast.Return(_tree(block))]
    name = text_of(part("name"))
    return ast.FunctionDef("__init__" if name == "constructor" else name, parameters, body, [], lineno=0)


def _import(node: Node) -> Any:
    module = ast.Call(
        ast.Name("import"), [_tree(node.child_by_field_name("source"))], [], lineno=node.start_point.row + 1
    )
    steps: list[Any] = [module]
    for clause in (inner for child in _children(node) if child.type == "import_clause" for inner in _children(child)):
        if clause.type == "named_imports":
            for item in _children(clause):
                name = item.child_by_field_name("name")
                steps.append(_binding(item.child_by_field_name("alias") or name, ast.Attribute(module, text_of(name))))
        else:
            steps.append(_binding((_children(clause) or [clause])[0], module))
    return ast.List(steps)
