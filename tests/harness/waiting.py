"""Waits for a condition, and explains a wait that fails.

A condition is an ordinary function with no arguments. When time runs out, it is compiled again from
its source so that each part notes its value, and is called one last time. A wait that succeeds pays
nothing for this.
"""
import ast
import inspect
import linecache
import re
import textwrap
import time
import types

PATIENCE = 30  # seconds that any wait may take
LONGEST_VALUE = 600  # characters shown of one value


def wait_until(condition, what=None, seconds=PATIENCE):
    """Returns the condition's first true value. `what` completes "waited for ..." in a failure."""
    __tracebackhide__ = True
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        if value := condition():
            return value
        time.sleep(0.005)
    value, explanation = call_and_explain(condition)
    if not value:
        raise AssertionError(f"waited {seconds} s for {what or 'this to be true'}:\n{explanation}")
    return value


def call_and_explain(condition):
    """Calls the condition once. Returns its value, and its source with the values of its parts."""
    definition = find_definition(condition)
    if not definition:
        value = condition()
        return value, f"    {condition!r}\nlast saw:\n    {shorten(value)}"
    source = ast.unparse(definition.body if isinstance(definition, ast.Lambda) else definition)
    seen = {}

    def note(part, value):
        is_opaque = callable(value) or re.fullmatch(r"<(module .*|.* at 0x\w+>*)>", repr(value))
        if not is_opaque:
            seen[part] = shorten(value)
        return value
    value = compile_with_notes(condition, definition, note)()
    parts = "\n".join(f"{part} = {text}" for part, text in seen.items()) or shorten(value)
    return value, f"{textwrap.indent(source, '    ')}\nlast saw:\n{textwrap.indent(parts, '    ')}"


def shorten(value):
    """Keeps both ends of a long value, since the end of a log or a list is its newest part."""
    text, half = repr(value), LONGEST_VALUE // 2
    return text if len(text) <= LONGEST_VALUE else f"{text[:half]} ... {text[-half:]}"


def find_definition(function):
    """Returns the syntax tree of a lambda or a def, or None if it cannot be identified."""
    if not inspect.isfunction(function):
        return None
    code = function.__code__
    spans = [((line, column), (end_line, end_column))
             for line, end_line, column, end_column in code.co_positions() if end_column]

    def is_match(node):
        if isinstance(node, ast.FunctionDef):
            return (node.name, node.lineno) == (code.co_name, code.co_firstlineno)
        # One line may hold several lambdas, which only the columns of their code tell apart.
        return isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno and all(
            (node.body.lineno, node.body.col_offset) <= start
            and end <= (node.end_lineno, node.end_col_offset) for start, end in spans)
    tree = ast.parse("".join(linecache.getlines(code.co_filename)))
    for node in ast.walk(tree):
        # pytest gives all the code in an assert statement the position of that statement.
        if isinstance(node, ast.Assert) and spans and set(spans) == {
                ((node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset))}:
            lambdas = [each for each in ast.walk(node) if isinstance(each, ast.Lambda)]
            return lambdas[0] if len(lambdas) == 1 else None
    innermost_last = [None, *filter(is_match, ast.walk(tree))]
    return innermost_last[-1]


class AddNotes(ast.NodeTransformer):
    """Turns each name, attribute, item and call X that is read into `_note("X", X)`."""

    def visit(self, node):
        if isinstance(node, ast.JoinedStr):
            return node
        is_read = isinstance(getattr(node, "ctx", None), ast.Load)
        is_variable = is_read and isinstance(node, (ast.Name, ast.Attribute, ast.Subscript))
        if not is_variable and not isinstance(node, ast.Call):
            return self.generic_visit(node)
        source = ast.Constant(ast.unparse(node))
        self.generic_visit(node)
        if isinstance(node, ast.Subscript) and hasattr(node.value, "unnoted"):
            node.value = node.value.unnoted  # The item is shown, and not all the stats around it.
        noted = ast.Call(ast.Name("_note", ast.Load()), [source, node], [])
        noted.unnoted = node
        return noted


def compile_with_notes(function, definition, note):
    """Returns a copy of the function that shares its variables and calls `note` for each part."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()),
                 _note=types.CellType(note))
    definition.args.defaults = []  # The copy takes the values that the original was given.
    AddNotes().visit(definition)

    # Inside a function that has these parameters, the same names compile as shared variables.
    module = ast.parse(f"def outer({', '.join(cells)}): pass")
    module.body[0].body = [ast.Expr(definition) if isinstance(definition, ast.Lambda)
                           else definition]
    code = compile(ast.fix_missing_locations(module), function.__code__.co_filename, "exec")
    for _ in ("outer", "the copy"):
        code, = filter(inspect.iscode, code.co_consts)
    return types.FunctionType(code, function.__globals__, argdefs=function.__defaults__,
                              closure=tuple(cells[name] for name in code.co_freevars))


def timed_out(what, received):
    """Returns the error for a read from a socket that timed out."""
    return TimeoutError(f"timed out waiting for {what}, after receiving {shorten(bytes(received))}")
