"""Putting another program in the place of the one that runs."""


def install(path, program):
    """Replaces the program as a package manager does: a new file takes the name of the running
    one."""
    draft = path.with_suffix(".new")
    draft.write_bytes(program)
    draft.chmod(0o755)
    draft.replace(path)
