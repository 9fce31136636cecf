"""A backend with a queue, and clients that come faster than it can serve them."""
import asyncio
import collections
import concurrent.futures
import contextlib
import itertools
import threading
import time

from .net import parse_address
from .servers import http_answer
from .web import App, request_bytes


class QueueingApp(App):
    """Serves one request at a time, in order, and finishes it even if its client has left."""

    def __init__(self, name, seconds=0.02):
        super().__init__(name)
        self.worker = concurrent.futures.ThreadPoolExecutor(1)
        self.seconds = seconds
        self.answer = self.work

    def work(self, request):
        try:
            self.worker.submit(time.sleep, self.seconds).result()
        except (concurrent.futures.CancelledError, RuntimeError):
            return None  # The backend has stopped.
        return http_answer(body=self.name)

    def stop(self):
        super().stop()
        self.worker.shutdown(wait=False, cancel_futures=True)


class Surge:
    """Requests the targets in turn at a steady rate until it is stopped, whatever the answers.

    Each client gives up after `patience` seconds, or at the stop.
    `statuses` counts (target, status).
    """

    def __init__(self, address, targets=("/",), rate=200, patience=0.3):
        self.address = parse_address(address)[1]
        self.statuses = collections.Counter()
        self.is_stopped = threading.Event()
        self.thread = threading.Thread(target=asyncio.run, args=[self.run(targets, rate, patience)])
        self.thread.start()

    async def run(self, targets, rate, patience):
        clients = []
        began = time.monotonic()
        for count, target in enumerate(itertools.cycle(targets)):
            if self.is_stopped.is_set():
                break
            await asyncio.sleep(began + count / rate - time.monotonic())
            clients.append(asyncio.create_task(self.fetch(target, patience)))
        for client in clients:
            if client.done():
                client.result()

    async def fetch(self, target, patience):
        reader, writer = await asyncio.open_connection(*self.address)
        with contextlib.closing(writer), contextlib.suppress(asyncio.TimeoutError):
            writer.write(request_bytes(target))
            head = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), patience)
            self.statuses[target, int(head.split()[1])] += 1

    def stop(self):
        self.is_stopped.set()
        self.thread.join()
