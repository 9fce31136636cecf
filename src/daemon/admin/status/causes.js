// Says why a request failed, and whose fault that is.

// A failure is an error of the proxy or a backend, a refusal by a limit, or the client's own.
const ERROR = {tone: "bad", rank: 2};
const LIMITED = {tone: "warn", rank: 1};
const CLIENT = {tone: "plain", rank: 0};
const UNLISTED = {tone: "plain", rank: -1}; // what the daemon had no room to tell apart

// The statuses that blame the server, as in monitoring/alerts.yaml.
const GRPC_FAILURES = ["unknown", "deadline_exceeded", "internal", "unavailable", "data_loss"];

// By the access log's `reason`: [the kind of failure if it has no status, the cause].
const CAUSES = new Map(Object.entries({
  proxied: [ERROR, "The backend answered with this status"],
  local: [ERROR, "The route itself answers with this status"],
  cached: [ERROR, "The cache holds a response with this status"],
  file: [ERROR, "A file was served with this status"],

  limit: [LIMITED, "A limit was reached"],
  too_many_connections: [LIMITED, "The client has more connections than it is allowed"],

  no_backend: [ERROR, "No backend of the pool is up"],
  queue_full: [ERROR, "Every backend is busy, and the pool's queue is full"],
  queue_timeout: [ERROR, "Every backend stayed busy for as long as a request may wait"],
  overload: [ERROR, "The pool is overloaded, and sheds requests"],
  connect_failed: [ERROR, "Connecting to the backend failed"],
  connect_timeout: [ERROR, "Connecting to the backend timed out"],
  backend_reset: [ERROR, "The backend closed the connection before it had answered in full"],
  backend_timeout: [ERROR, "The backend did not answer in time"],
  bad_response: [ERROR, "The backend's response is malformed"],
  backend_down: [ERROR, "The backend went down, and its requests were cut off"],
  deadline: [ERROR, "The gRPC call's deadline passed"],
  loop: [ERROR, "The request came back to a cache that it had been through"],
  not_cached: [ERROR, "The client asked for a cached response only, and there is none"],
  no_buffer_space: [ERROR, "There is no disk space to buffer the request's body"],
  out_of_resources: [ERROR, "The proxy is short of memory or file descriptors"],
  file_changed: [ERROR, "The file changed while it was being sent"],
  file_error: [ERROR, "The file could not be read"],
  auth_unavailable: [ERROR, "The sign-in could not be checked"],
  shutdown: [ERROR, "The daemon stopped before the request ended"],

  no_route: [CLIENT, "No route matches the request, or there is no such link or script"],
  denied: [CLIENT, "The client's network is not allowed, or its certificate no longer is"],
  no_key: [CLIENT, "The request has no valid API key"],
  forbidden: [CLIENT, "The API key may not call this route"],
  no_credentials: [CLIENT, "The client has not signed in"],
  bad_credentials: [CLIENT, "The password or the token was not accepted"],
  not_permitted: [CLIENT, "The user may not use this route"],
  guarded_path: [CLIENT, "The request leads to a path that is not served"],
  ambiguous_path: [CLIENT, "The path can be read in more than one way"],
  proxy_header: [CLIENT, "The PROXY header is missing, malformed or not allowed"],
  handshake: [CLIENT, "The TLS handshake failed"],
  handshake_timeout: [CLIENT, "The TLS handshake took too long"],
  bad_request: [CLIENT, "The request is malformed"],
  head_timeout: [CLIENT, "The request's head came too slowly"],
  target_too_long: [CLIENT, "The URL is too long"],
  head_too_large: [CLIENT, "The request's headers are too large"],
  body_too_large: [CLIENT, "The request's body is over max_body"],
  length_required: [CLIENT, "The request's body has no Content-Length"],
  method: [CLIENT, "CONNECT is not offered"],
  misdirected: [CLIENT, "The connection was made for another host"],
  out_of_range: [CLIENT, "The request's key is in no backend's range"],
  no_file: [CLIENT, "There is no such file"],
  file_denied: [CLIENT, "The file may not be read"],
  file_method: [CLIENT, "A file can only be read, with GET or HEAD"],
  precondition: [CLIENT, "The file is not the version that was asked for"],
  bad_range: [CLIENT, "The range starts past the end of the file"],
  client_left: [CLIENT, "The client left before the response was complete"],
  client_timeout: [CLIENT, "The client was too slow to send or to read"],
  tunnel_timeout: [CLIENT, "The tunnel was idle for too long"],
}));

function causeOf({reason, grpc_status: grpcStatus, other}) {
  if (other) return "More of the above, on too many routes or backends to list";
  if (grpcStatus && reason === "proxied") return `The backend ended the call with ${grpcStatus}`;
  return CAUSES.get(reason)?.[1] ?? reason;
}

function kindOf({status, reason, grpc_status: grpcStatus, other}) {
  if (other) return UNLISTED;
  const [kind] = CAUSES.get(reason) ?? [ERROR];
  if (status === 429 || kind === LIMITED) return LIMITED;
  if (grpcStatus && reason === "proxied")
    return GRPC_FAILURES.includes(grpcStatus) ? ERROR : CLIENT;
  if (status >= 500) return ERROR;
  return status >= 400 ? CLIENT : kind;
}
