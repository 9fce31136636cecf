"""Tables of named cases that run in order against one daemon."""


def assert_cases(run, cases):
    """`cases` maps a name to (argument, expected result). Calls `run` with each argument in turn.

    A failure names every case whose result differs.
    """
    __tracebackhide__ = True
    results = {name: run(argument) for name, (argument, _) in cases.items()}
    assert results == {name: expected for name, (_, expected) in cases.items()}
