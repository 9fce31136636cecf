"""A backend that works through a queue, as a program: slot_server.py NAME ADDRESS PROTOCOL SLOTS
SECONDS. It finishes a request even if the client has left, and answers with its name.

    /poll/SECONDS     answers after that time, and holds no slot
    /stream/SECONDS   sends its head at once and its body after that time, and holds no slot
    /most             answers with the most requests that it has ever held
    any other         holds a slot, once its whole body has arrived
"""
import asyncio
import contextlib
import re
import sys

import h2.config
import h2.connection
import h2.events
import h2.exceptions

NAME, ADDRESS, PROTOCOL = sys.argv[1:4]
SECONDS = float(sys.argv[5])
free_at = [0.0] * int(sys.argv[4])
held = most_held = 0


async def work(path):
    """Returns the body of the answer."""
    global held, most_held
    kind, _, seconds = path[1:].partition("/")
    if kind == "most":
        return str(most_held).encode()
    if kind in ("poll", "stream"):
        await asyncio.sleep(float(seconds))
        return NAME.encode()
    now = asyncio.get_running_loop().time()
    free_at.sort()
    free_at[0] = max(free_at[0], now) + SECONDS
    held += 1
    most_held = max(most_held, held)
    await asyncio.sleep(free_at[0] - now)
    held -= 1
    return NAME.encode()


async def serve_http1(reader, writer):
    with contextlib.closing(writer), contextlib.suppress(EOFError, ConnectionError):
        while head := await reader.readuntil(b"\r\n\r\n"):
            length = re.search(rb"content-length: (\d+)", head.lower())
            await reader.readexactly(int(length[1]) if length else 0)
            path = head.split()[1].decode()
            start = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
            if path.startswith("/stream/"):
                writer.write(start)
                start = b""
            body = await work(path)
            writer.write(b"%s%x\r\n%s\r\n0\r\n\r\n" % (start, len(body), body))


async def serve_http2(reader, writer):
    connection = h2.connection.H2Connection(h2.config.H2Configuration(False, "latin-1"))
    connection.initiate_connection()
    connection.update_settings({3: 10_000})
    requests, tasks = {}, set()

    async def answer(stream, request):
        body = await work(request[":path"])
        is_grpc = request.get("content-type") == "application/grpc"
        with contextlib.suppress(h2.exceptions.ProtocolError):
            connection.send_headers(stream, [(":status", "200"), ("content-type", request.get(
                "content-type", "text/plain"))])
            connection.send_data(stream, len(body).to_bytes(5) * is_grpc + body, not is_grpc)
            if is_grpc:
                connection.send_headers(stream, [("grpc-status", "0")], True)
            writer.write(connection.data_to_send())

    with contextlib.closing(writer), contextlib.suppress(ConnectionError):
        while data := await reader.read(1 << 16):
            for event in connection.receive_data(data):
                if isinstance(event, h2.events.RequestReceived):
                    requests[event.stream_id] = dict(event.headers)
                elif isinstance(event, h2.events.DataReceived):
                    connection.acknowledge_received_data(len(event.data), event.stream_id)
                elif isinstance(event, h2.events.StreamEnded):
                    task = asyncio.create_task(
                        answer(event.stream_id, requests.pop(event.stream_id)))
                    tasks.add(task)
                    task.add_done_callback(tasks.discard)
            writer.write(connection.data_to_send())


async def main():
    host, port = ADDRESS.split(":")
    serve = serve_http2 if PROTOCOL == "http2" else serve_http1
    # The kernel goes on completing connections to a frozen server, for as long as this lasts.
    server = await asyncio.start_server(serve, host, int(port), backlog=4096)
    await server.serve_forever()


asyncio.run(main())
