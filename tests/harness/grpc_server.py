"""A real gRPC server, as a program: grpc_server.py NAME ADDRESS [CERT KEY]. Messages are bytes."""
import concurrent.futures
import pathlib
import sys
import threading

import grpc

NAME = sys.argv[1].encode()
health = {b"": 1}
cancelled = threading.Event()
failure = []


def who(request, context):
    if failure:
        context.abort(failure[0], "told to fail")
    context.set_trailing_metadata([("echo-bin", request)])
    return NAME


def fail(request, context):
    context.abort(grpc.StatusCode[request.decode()], "as asked")


def reject(request, context):
    """Quotes the request in the status message, with no response headers before it."""
    context.abort(grpc.StatusCode.NOT_FOUND, request.decode())


def reflect(request, context):
    """Sends the caller's x-* metadata back as headers and as trailers, and then rejects."""
    metadata = [each for each in context.invocation_metadata() if each.key.startswith("x-")]
    context.send_initial_metadata(metadata)
    context.set_trailing_metadata(metadata)
    reject(request, context)


def quote(request, context):
    context.send_initial_metadata([("x-quote", request.decode())])
    context.set_trailing_metadata([("x-quote", request.decode())])
    return b""


def fail_from_now(request, context):
    failure.append(grpc.StatusCode[request.decode()])
    return b""


def hang(request, context):
    ended = threading.Event()
    context.add_callback(cancelled.set)
    context.add_callback(ended.set)
    yield NAME
    ended.wait()


def set_health(request, context):
    health[request[1:]] = request[0]
    return b""


def check(request, context):
    service = request[3:] if request[1:2] >= b"\x80" else request[2:]
    if service not in health:
        context.abort(grpc.StatusCode.NOT_FOUND, "no such service")
    return bytes([8, health[service]])


unary, to_many = grpc.unary_unary_rpc_method_handler, grpc.unary_stream_rpc_method_handler
server = grpc.server(concurrent.futures.ThreadPoolExecutor(32), [
    grpc.method_handlers_generic_handler("grpc.health.v1.Health", {"Check": unary(check)}),
    grpc.method_handlers_generic_handler("Test", {
        "Who": unary(who),
        "Fail": unary(fail),
        "Reject": unary(reject),
        "Reflect": unary(reflect),
        "Quote": unary(quote),
        "FailFromNow": unary(fail_from_now),
        "SetHealth": unary(set_health),
        "TimeLeft": unary(lambda request, context: str(context.time_remaining()).encode()),
        "AwaitCancel": unary(lambda request, context: str(cancelled.wait(20)).encode()),
        "Hang": to_many(hang),
        "Count": to_many(lambda request, context: (b"%d" % n for n in range(int(request)))),
        "Join": grpc.stream_unary_rpc_method_handler(lambda requests, _: b"".join(requests)),
        "Echo": grpc.stream_stream_rpc_method_handler(lambda requests, _: requests),
    })])
if len(sys.argv) > 3:
    cert, key = (pathlib.Path(path).read_bytes() for path in sys.argv[3:])
    server.add_secure_port(sys.argv[2], grpc.ssl_server_credentials([(key, cert)]))
else:
    server.add_insecure_port(sys.argv[2])
server.start()
server.wait_for_termination()
