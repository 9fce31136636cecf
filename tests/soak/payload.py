"""Bodies that both ends can work out, so that a wrong or misdelivered byte shows."""
import hashlib


def text_for(seed):
    digest = hashlib.sha256(seed.encode()).digest()
    size = 1 + int.from_bytes(digest[:3]) % [100, 2000, 20000, 300000][digest[3] % 4]
    return hashlib.shake_128(digest).hexdigest(size)[:size]


def version_of(folder):
    """Returns the current version of all cacheable content, which is the length of a file.

    The file only grows, so it is never seen half written.
    """
    return (folder / "version").stat().st_size
