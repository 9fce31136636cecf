"""Password files, as the real htpasswd writes them."""
import base64
import subprocess

from .programs import program


def htpasswd(*arguments):
    return subprocess.run([program("htpasswd"), *map(str, arguments)], check=True,
                          capture_output=True, text=True).stdout


def line_for(user, password, options="-B -C 4"):
    return htpasswd("-nb", *options.split(), user, password).strip() + "\n"


def basic(user, password):
    """Returns the header with which that user signs in."""
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}
