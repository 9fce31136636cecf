"""A real Redis Sentinel."""
from .net import free_address, parse_address
from .programs import Process, program, redis_cli


class Sentinel(Process):
    """Monitors the master at the address `master`, as `mymaster`. `lines` go into its file."""

    def __init__(self, folder, master, *lines, password=""):
        address = free_address()
        host, port = parse_address(address)[1]
        self.password = password
        path = folder / f"sentinel-{port}.conf"
        path.write_text("\n".join([
            f"bind {host}", f"port {port}", f"dir {folder}", f'requirepass "{password}"',
            f"sentinel announce-ip {host}",
            "sentinel monitor mymaster {} {} 2".format(*parse_address(master)[1]), *lines, ""]))
        super().__init__(address, [program("redis-sentinel"), path])

    def say(self, *words):
        return redis_cli(self.address, *(["-a", self.password] if self.password else []), *words)

    def master(self):
        """Returns the fields of SENTINEL MASTER."""
        words = self.say("SENTINEL", "MASTER", "mymaster").split("\n")
        return dict(zip(words[::2], words[1::2]))
