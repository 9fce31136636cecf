# Prometheus alert rules. EvenkeelUnreachable expects the scrape job to be named "evenkeel".
groups:
  - name: evenkeel
    rules:
      - alert: EvenkeelUnreachable
        expr: up{job="evenkeel"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus cannot scrape evenkeel"
          description: "Check that the daemon runs, and that admin.http is set."

      - alert: EvenkeelNotReady
        expr: evenkeel_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "evenkeel is stuck starting or draining"
          description: "Its /ready page says which."

      - alert: EvenkeelPoolDown
        expr: |-
          sum without (backend, state) (evenkeel_backend_state{state="up"}) == 0
          and sum without (backend, state) (evenkeel_backend_weight) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Pool {{ $labels.pool }} has no backend up"
          description: "`evenkeel stats` gives each backend's reason."

      - alert: EvenkeelBackendDown
        expr: max without (state) (evenkeel_backend_state{state="down"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Backend {{ $labels.backend }} of {{ $labels.pool }} is down"
          description: "`evenkeel stats` gives the reason."

      - alert: EvenkeelBackendFlapping
        expr: max without (state) (changes(evenkeel_backend_state{state="down"}[15m])) >= 6
        labels: {severity: warning}
        annotations:
          summary: "Backend {{ $labels.backend }} of {{ $labels.pool }} keeps going down and up"
          description: "Look at the backend, then at the check's timeout, rise and fall."

      - alert: EvenkeelServerErrors
        expr: |-
          sum without (class) (rate(evenkeel_listener_responses_total{class="5xx"}[5m]))
          / sum without (class) (rate(evenkeel_listener_responses_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over 5% of the responses of {{ $labels.listener }} are 5xx"
          description: "`evenkeel requests` shows a sample."

      # A quiet route needs five errors in five minutes. A listener that fails has the alert above.
      - alert: EvenkeelRouteErrors
        expr: |-
          sum without (class) (rate(evenkeel_route_responses_total{class="5xx"}[5m]))
          / sum without (class) (rate(evenkeel_route_responses_total[5m])) > 0.05
          and sum without (class) (increase(evenkeel_route_responses_total{class="5xx"}[5m])) >= 5
          unless ignoring (route)
          sum without (class) (rate(evenkeel_listener_responses_total{class="5xx"}[5m]))
          / sum without (class) (rate(evenkeel_listener_responses_total[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of the responses of route {{ $labels.route }} of {{ $labels.listener }} are 5xx"
          description: "The listener as a whole looks well. `evenkeel stats` gives the cause and the backend."

      - alert: EvenkeelClientsTurnedAway
        expr: |-
          rate(evenkeel_listener_rejected_total{
            cause=~"no_backend|queue_full|queue_timeout|connect_failed|connect_timeout|no_buffer_space|out_of_resources|auth_unavailable"
          }[5m]) > 0.1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.listener }} turns clients away: {{ $labels.cause }}"
          description: "These clients broke no rule; backends or capacity are lacking."

      - alert: EvenkeelSlowResponses
        expr: histogram_quantile(0.99, rate(evenkeel_listener_latency_seconds_bucket[5m])) > 2.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The p99 latency of {{ $labels.listener }} is over 2.5 s"
          description: "`evenkeel requests --slow` shows the slowest."

      - alert: EvenkeelPoolQueueing
        expr: evenkeel_pool_queued > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Clients are waiting for room in pool {{ $labels.pool }}"
          description: "Add backends, or raise their max_connections if that is what they have reached."

      - alert: EvenkeelPoolShedding
        expr: rate(evenkeel_pool_shed_total{priority="low"}[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Pool {{ $labels.pool }} is overloaded, and sheds clients of low priority"
          description: "`evenkeel stats` gives the reason. Add backends, or make them faster."

      - alert: EvenkeelPoolOverloaded
        expr: rate(evenkeel_pool_shed_total{priority!="low"}[2m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Pool {{ $labels.pool }} is overloaded, and sheds clients of {{ $labels.priority }} priority"
          description: "`evenkeel stats` gives the reason. Add backends, or make them faster."

      - alert: EvenkeelBackendStalled
        expr: evenkeel_backend_stalled == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Backend {{ $labels.backend }} of {{ $labels.pool }} has stalled"
          description: "It is frozen or far slower than its peers. `evenkeel stats` says which."

      - alert: EvenkeelOverrideForgotten
        expr: evenkeel_backend_overridden == 1
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "Backend {{ $labels.backend }} of {{ $labels.pool }} has been overridden for a day"
          description: "Undo the override, or put the change in the file."

      - alert: EvenkeelReloadRefused
        expr: evenkeel_reload_ok == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The last reload was refused"
          description: "The earlier file is in force, and a restart would fail. Run `evenkeel check`."

      - alert: EvenkeelRestartNeeded
        expr: evenkeel_reload_needs_restart == 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "Some settings in the file are not in force"
          description: "`evenkeel stats` names them."

      - alert: EvenkeelDnsFailing
        expr: evenkeel_dns_names_failing > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Names of backends do not resolve"
          description: "The last good answers are in use. `evenkeel stats` gives the errors."

      - alert: EvenkeelRedisDown
        expr: evenkeel_redis_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Redis cannot be reached"
          description: "Shared limits follow on_redis_failure meanwhile."

      - alert: EvenkeelLimitTableFull
        expr: rate(evenkeel_limit_overflowed_total[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Limit {{ $labels.limit }} has more keys than room"
          description: "New keys share one bucket, so clients are limited for each other's traffic."

      - alert: EvenkeelLogsDropped
        expr: |-
          rate(evenkeel_dropped_log_lines_total[5m])
          + rate(evenkeel_dropped_access_records_total[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Log lines or access records are being lost"
          description: "The disk or the reader of stderr is slow or full."

      # A short-lived certificate is late only in the last quarter of its life.
      - alert: EvenkeelCertificateExpiring
        expr: |-
          evenkeel_certificate_days_left < 14
          unless evenkeel_certificate_days_left * 86400 > evenkeel_certificate_lifetime_seconds / 4
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Certificate {{ $labels.file }} has expired, or soon will"
          description: "Renew it. If that should happen by itself, 'evenkeel certificates' says what failed."

      - alert: EvenkeelCertificateMissing
        expr: evenkeel_certificate_missing == 1
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Certificate {{ $labels.file }} has never been issued"
          description: "Handshakes fail for each name that no other certificate has. 'evenkeel certificates' says why."

      - alert: EvenkeelRenewalFailing
        expr: |-
          (evenkeel_certificate_failing == 1 unless evenkeel_certificate_missing == 1)
          or evenkeel_client_trust_failing == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Renewing {{ $labels.file }} keeps failing"
          description: "The earlier version is still in use. 'evenkeel certificates' says why."

      - alert: EvenkeelRevocationListExpiring
        expr: |-
          evenkeel_client_trust_days_left < 14
          and evenkeel_client_trust_days_left * 86400 < evenkeel_client_trust_lifetime_seconds / 4
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Revocation list {{ $labels.file }} has expired, or soon will"
          description: "Renew it: once it expires, all clients of its authority are refused."

      - alert: EvenkeelCacheDiskFailing
        expr: |-
          increase(evenkeel_cache_disk_failures_total[15m]) > 0
          or (evenkeel_cache_disk_failures_total > 0 and on (instance) evenkeel_uptime_seconds < 900)
        labels: {severity: warning}
        annotations:
          summary: "The folder of cache {{ $labels.cache }} is failing"
          description: "Objects are served from memory, but may not outlast a restart. The log says why."

      - alert: EvenkeelGrpcCallsFailing
        expr: |-
          sum without (status) (rate(evenkeel_listener_grpc_calls_total{
            status=~"unknown|deadline_exceeded|internal|unavailable|data_loss"
          }[5m]))
          / sum without (status) (rate(evenkeel_listener_grpc_calls_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over 5% of the gRPC calls of {{ $labels.listener }} fail"
          description: "They count as 2xx responses. The access log has each call's grpc_status."
