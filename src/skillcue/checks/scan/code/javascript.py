"""Parses JavaScript and TypeScript, and translates what matters to data flow into Python's syntax tree."""

import ast
import codecs
import functools
from typing import Any

from tree_sitter import Language, Node, Parser

from skillcue.checks.scan.code.shell import text_of

_FUNCTIONS = ("function_declaration", "generator_function_declaration", "method_definition")
_LAMBDAS = ("arrow_function", "function_expression", "generator_function")
_NAMES = ("identifier", "shorthand_property_identifier", "shorthand_property_identifier_pattern", "this", "import")
_WRAPPERS = ("parenthesized_expression", "await_expression", "as_expression", "non_null_expression")
_CONSTANTS = {"true": True, "false": False, "null": None, "undefined": None}


@functools.cache
def _grammar(dialect: str) -> Language:
    if dialect == "javascript":
        import tree_sitter_javascript

        return Language(tree_sitter_javascript.language())
    from tree_sitter_typescript import language_tsx, language_typescript

    return Language(language_tsx() if dialect == "tsx" else language_typescript())


def parse_javascript(source: bytes, dialect: str) -> tuple[list[ast.stmt], bool]:
    """The statements, and whether all of the source parsed."""
    root = Parser(_grammar(dialect)).parse(source).root_node
    return _block(root), not root.has_error


def _children(node: Node | None) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"] if node else []


def _block(node: Node | None) -> list[Any]:
    """A block's statements, with its functions first, since JavaScript hoists them."""
    return [_tree(child) for child in sorted(_children(node), key=lambda child: child.type not in _FUNCTIONS)]


def _field(node: Node, *names: str) -> Node:
    """The first of these fields that the node has, or else the node itself."""
    for name in names:
        if child := node.child_by_field_name(name):
            return child
    return node


def _tree(node: Node | None) -> Any:
    if node is None:
        return ast.Constant(None)
    part = node.child_by_field_name
    match node.type:
        case kind if kind in _NAMES:
            return ast.Name(text_of(node))
        case kind if kind in _CONSTANTS:
            return ast.Constant(_CONSTANTS[kind])
        case "string_fragment" | "number" | "property_identifier":
            return ast.Constant(text_of(node))
        case "escape_sequence" if text_of(node)[1] in "xun\\":
            return ast.Constant(codecs.decode(text_of(node).encode(), "unicode_escape", "replace"))
        case "escape_sequence":
            return ast.Constant(text_of(node)[1:])
        case "string" | "template_string" | "template_substitution":
            return ast.JoinedStr([_tree(child) for child in _children(node)])
        case kind if kind in _WRAPPERS and _children(node):
            return _tree(_children(node)[0])
        case "member_expression":
            return ast.Attribute(_tree(part("object")), text_of(part("property")))
        case "subscript_expression":
            return ast.Subscript(_tree(part("object")), _tree(part("index")), lineno=node.start_point.row + 1)
        case "call_expression" | "new_expression":
            callee = _tree(part("function") or part("constructor"))
            arguments = [_tree(child) for child in _children(part("arguments"))]
            return ast.Call(callee, arguments, [], lineno=node.start_point.row + 1)
        case "binary_expression":
            return _operation(_tree(part("left")), text_of(part("operator")), _tree(part("right")))
        case "unary_expression":
            return ast.UnaryOp(ast.Not(), _tree(part("argument")))
        case "ternary_expression":
            return ast.IfExp(_tree(part("condition")), _tree(part("consequence")), _tree(part("alternative")))
        case "sequence_expression":  # As in `(0, eval)`, whose value is its last name.
            *earlier, last = parts = _block(node)
            return ast.IfExp(ast.List(earlier), last, last) if isinstance(last, ast.Name) else ast.List(parts)
        case "array" | "array_pattern":
            return ast.List([_tree(child) for child in _children(node)])
        case "spread_element":
            return ast.Starred(_tree(node.named_children[-1]))
        case "object":
            keys = [text_of(_field(pair, "key", "name"))[:80].strip("\"'") for pair in _children(node)]
            values = [_tree(_field(pair, "value")) for pair in _children(node)]
            return ast.Dict([ast.Constant(key) for key in keys], values)
        case "variable_declarator":
            return _binding(part("name"), _tree(part("value")))
        case "assignment_expression":
            return ast.NamedExpr(_tree(part("left")), _tree(part("right")))
        case "augmented_assignment_expression":
            return ast.AugAssign(_tree(part("left")), ast.Add(), _tree(part("right")))
        case kind if kind in _FUNCTIONS or kind in _LAMBDAS:
            return _function(node)
        case "class_declaration" | "class":
            return ast.ClassDef(text_of(part("name")), [], [], _block(part("body")), [])
        case "return_statement":
            return ast.Return(_tree(_children(node)[0]) if _children(node) else None)
        case "for_in_statement":
            return ast.For(_tree(part("left")), _tree(part("right")), [_tree(part("body"))], [])
        case "import_statement":
            return _import(node)
        case "if_statement":
            return ast.If(_tree(part("condition")), [_tree(part("consequence"))], [_tree(part("alternative"))])
        case "switch_statement" | "while_statement" | "for_statement" | "catch_clause":
            return ast.If(ast.Constant(True), _block(node), [])
    return ast.List(_block(node))


def _operation(left: ast.expr, operator: str, right: ast.expr) -> ast.expr:
    if operator in ("+", "^"):
        return ast.BinOp(left, ast.Add() if operator == "+" else ast.BitXor(), right)
    return ast.BoolOp(ast.Or(), [left, right]) if operator in ("||", "??", "&&") else ast.Compare(left, [], [right])


def _binding(pattern: Node | None, value: Any) -> Any:
    """An assignment. `{ exec: run } = value` becomes `run = value.exec`."""
    if pattern is None or pattern.type != "object_pattern":
        return ast.Assign([_tree(pattern)], value, lineno=0)
    whole = ast.Name("{}")
    steps: list[Any] = [ast.Assign([whole], value, lineno=0)]
    for child in _children(pattern):
        key = text_of(_field(child, "key", "left"))
        steps.append(_binding(_field(child, "value", "key", "left"), ast.Attribute(whole, key)))
    return ast.List(steps)


def _function(node: Node) -> Any:
    part = node.child_by_field_name
    is_method = node.type == "method_definition" and node.parent and node.parent.type == "class_body"
    names = ["this"] if is_method else []
    body = []
    for index, parameter in enumerate([single] if (single := part("parameter")) else _children(part("parameters"))):
        pattern = _field(parameter, "pattern", "left")
        if pattern.type == "rest_pattern":
            pattern = pattern.named_children[0]
        if pattern.type == "identifier":
            names.append(text_of(pattern))
        else:  # The body starts by destructuring it.
            names.append(str(index))
            body.append(_binding(pattern, ast.Name(str(index))))
    parameters = ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])
    block = part("body")
    body += _block(block) if block and block.type == "statement_block" else [ast.Return(_tree(block))]
    name = text_of(part("name"))
    return ast.FunctionDef("__init__" if name == "constructor" else name, parameters, body, [], lineno=0)


def _import(node: Node) -> Any:
    source = _tree(node.child_by_field_name("source"))
    module = ast.Call(ast.Name("import"), [source], [], lineno=node.start_point.row + 1)
    steps: list[Any] = [module]
    for clause in (inner for child in _children(node) if child.type == "import_clause" for inner in _children(child)):
        if clause.type == "named_imports":
            for item in _children(clause):
                name = text_of(item.child_by_field_name("name"))
                steps.append(_binding(_field(item, "alias", "name"), ast.Attribute(module, name)))
        else:
            steps.append(_binding((_children(clause) or [clause])[0], module))
    return ast.List(steps)
