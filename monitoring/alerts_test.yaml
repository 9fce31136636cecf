# promtool test rules alerts_test.yaml
# In each case the instance "bad" must raise the alert, and the instance "good" must not.
rule_files: [alerts.yaml]

tests:
  - name: EvenkeelUnreachable
    interval: 1m
    input_series:
      - series: 'up{job="evenkeel", instance="bad"}'
        values: "0x30"
      - series: 'up{job="evenkeel", instance="good"}'
        values: "1x30"
    alert_rule_test:
      - alertname: EvenkeelUnreachable
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: evenkeel, instance: bad}
            exp_annotations:
              summary: "Prometheus cannot scrape evenkeel"
              description: "Check that the daemon runs, and that admin.http is set."

  - name: EvenkeelNotReady
    interval: 1m
    input_series:
      - series: 'evenkeel_ready{instance="bad"}'
        values: "0x30"
      - series: 'evenkeel_ready{instance="good"}'
        values: "1x30"
    alert_rule_test:
      - alertname: EvenkeelNotReady
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: "evenkeel is stuck starting or draining"
              description: "Its /ready page says which."

  - name: EvenkeelPoolDown
    interval: 1m
    input_series:
      - series: 'evenkeel_backend_state{instance="bad", pool="app", backend="a", state="up"}'
        values: "0x30"
      - series: 'evenkeel_backend_weight{instance="bad", pool="app", backend="a"}'
        values: "1x30"
      - series: 'evenkeel_backend_state{instance="good", pool="app", backend="a", state="up"}'
        values: "0x30"
      - series: 'evenkeel_backend_state{instance="good", pool="app", backend="b", state="up"}'
        values: "1x30"
      - series: 'evenkeel_backend_weight{instance="good", pool="app", backend="a"}'
        values: "1x30"
    alert_rule_test:
      - alertname: EvenkeelPoolDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad, pool: app}
            exp_annotations:
              summary: "Pool app has no backend up"
              description: "`evenkeel stats` gives each backend's reason."

  - name: EvenkeelBackendDown
    interval: 1m
    input_series:
      - series: 'evenkeel_backend_state{instance="bad", pool="app", backend="a", state="down"}'
        values: "1x30"
      - series: 'evenkeel_backend_state{instance="good", pool="app", backend="a", state="down"}'
        values: "0x16 1 1 1 1"
    alert_rule_test:
      - alertname: EvenkeelBackendDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, pool: app, backend: a}
            exp_annotations:
              summary: "Backend a of app is down"
              description: "`evenkeel stats` gives the reason."

  - name: EvenkeelBackendFlapping
    interval: 1m
    input_series:
      - series: 'evenkeel_backend_state{instance="bad", pool="app", backend="a", state="down"}'
        values: "0x10 1 0 1 0 1 0 1 0 0 0"
      - series: 'evenkeel_backend_state{instance="good", pool="app", backend="a", state="down"}'
        values: "0x10 1 0x9"
    alert_rule_test:
      - alertname: EvenkeelBackendFlapping
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, pool: app, backend: a}
            exp_annotations:
              summary: "Backend a of app keeps going down and up"
              description: "Look at the backend, then at the check's timeout, rise and fall."

  - name: EvenkeelServerErrors
    interval: 1m
    input_series:
      - series: 'evenkeel_listener_responses_total{instance="bad", listener="web", class="5xx"}'
        values: "0+10x30"
      - series: 'evenkeel_listener_responses_total{instance="bad", listener="web", class="2xx"}'
        values: "0+90x30"
      - series: 'evenkeel_listener_responses_total{instance="good", listener="web", class="5xx"}'
        values: "0+4x30"
      - series: 'evenkeel_listener_responses_total{instance="good", listener="web", class="2xx"}'
        values: "0+96x30"
    alert_rule_test:
      - alertname: EvenkeelServerErrors
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad, listener: web}
            exp_annotations:
              summary: "Over 5% of the responses of web are 5xx"
              description: "`evenkeel requests` shows a sample."

  - name: EvenkeelRouteErrors
    interval: 1m
    input_series:
      - series: 'evenkeel_route_responses_total{instance="bad", listener="web", route="pay", class="5xx"}'
        values: "0+10x30"
      - series: 'evenkeel_route_responses_total{instance="bad", listener="web", route="pay", class="2xx"}'
        values: "0+10x30"
      - series: 'evenkeel_listener_responses_total{instance="bad", listener="web", class="5xx"}'
        values: "0+10x30"
      - series: 'evenkeel_listener_responses_total{instance="bad", listener="web", class="2xx"}'
        values: "0+1000x30"
      # Too small a share, and too few errors.
      - series: 'evenkeel_route_responses_total{instance="good", listener="web", route="shop", class="5xx"}'
        values: "0+40x30"
      - series: 'evenkeel_route_responses_total{instance="good", listener="web", route="shop", class="2xx"}'
        values: "0+960x30"
      - series: 'evenkeel_route_responses_total{instance="good", listener="web", route="rare", class="5xx"}'
        values: "0+0.5x30"
      # The whole listener fails, which EvenkeelServerErrors reports.
      - series: 'evenkeel_route_responses_total{instance="outage", listener="web", route="pay", class="5xx"}'
        values: "0+100x30"
      - series: 'evenkeel_listener_responses_total{instance="outage", listener="web", class="5xx"}'
        values: "0+100x30"
    alert_rule_test:
      - alertname: EvenkeelRouteErrors
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, listener: web, route: pay}
            exp_annotations:
              summary: "Over 5% of the responses of route pay of web are 5xx"
              description: "The listener as a whole looks well. `evenkeel stats` gives the cause and the backend."

  - name: EvenkeelClientsTurnedAway
    interval: 1m
    input_series:
      - series: 'evenkeel_listener_rejected_total{instance="bad", listener="web", cause="queue_full"}'
        values: "0+60x30"
      - series: 'evenkeel_listener_rejected_total{instance="good", listener="web", cause="limit"}'
        values: "0+60x30"
    alert_rule_test:
      - alertname: EvenkeelClientsTurnedAway
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad, listener: web, cause: queue_full}
            exp_annotations:
              summary: "web turns clients away: queue_full"
              description: "These clients broke no rule; backends or capacity are lacking."

  - name: EvenkeelSlowResponses
    interval: 1m
    input_series:
      - series: 'evenkeel_listener_latency_seconds_bucket{instance="bad", listener="web", le="2.5"}'
        values: "0+90x30"
      - series: 'evenkeel_listener_latency_seconds_bucket{instance="bad", listener="web", le="5"}'
        values: "0+100x30"
      - series: 'evenkeel_listener_latency_seconds_bucket{instance="bad", listener="web", le="+Inf"}'
        values: "0+100x30"
      - series: 'evenkeel_listener_latency_seconds_bucket{instance="good", listener="web", le="2.5"}'
        values: "0+100x30"
      - series: 'evenkeel_listener_latency_seconds_bucket{instance="good", listener="web", le="5"}'
        values: "0+100x30"
      - series: 'evenkeel_listener_latency_seconds_bucket{instance="good", listener="web", le="+Inf"}'
        values: "0+100x30"
    alert_rule_test:
      - alertname: EvenkeelSlowResponses
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, listener: web}
            exp_annotations:
              summary: "The p99 latency of web is over 2.5 s"
              description: "`evenkeel requests --slow` shows the slowest."

  - name: EvenkeelPoolQueueing
    interval: 1m
    input_series:
      - series: 'evenkeel_pool_queued{instance="bad", pool="app"}'
        values: "3x30"
      - series: 'evenkeel_pool_queued{instance="good", pool="app"}'
        values: "0x18 3 3"
    alert_rule_test:
      - alertname: EvenkeelPoolQueueing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, pool: app}
            exp_annotations:
              summary: "Clients are waiting for room in pool app"
              description: "Add backends, or raise their max_connections if that is what they have reached."

  - name: EvenkeelPoolShedding
    interval: 1m
    input_series:
      - series: 'evenkeel_pool_shed_total{instance="bad", pool="app", priority="low"}'
        values: "0+600x30"
      - series: 'evenkeel_pool_shed_total{instance="good", pool="app", priority="low"}'
        values: "0x16 900x13"
    alert_rule_test:
      - alertname: EvenkeelPoolShedding
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, pool: app, priority: low}
            exp_annotations:
              summary: "Pool app is overloaded, and sheds clients of low priority"
              description: "`evenkeel stats` gives the reason. Add backends, or make them faster."

  - name: EvenkeelPoolOverloaded
    interval: 1m
    input_series:
      - series: 'evenkeel_pool_shed_total{instance="bad", pool="app", priority="normal"}'
        values: "0+600x30"
      - series: 'evenkeel_pool_shed_total{instance="good", pool="app", priority="normal"}'
        values: "0x16 900x13"
      - series: 'evenkeel_pool_shed_total{instance="good", pool="app", priority="low"}'
        values: "0+600x30"
    alert_rule_test:
      - alertname: EvenkeelPoolOverloaded
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad, pool: app, priority: normal}
            exp_annotations:
              summary: "Pool app is overloaded, and sheds clients of normal priority"
              description: "`evenkeel stats` gives the reason. Add backends, or make them faster."

  - name: EvenkeelBackendStalled
    interval: 1m
    input_series:
      - series: 'evenkeel_backend_stalled{instance="bad", pool="app", backend="a"}'
        values: "1x30"
      - series: 'evenkeel_backend_stalled{instance="good", pool="app", backend="a"}'
        values: "0x19 1"
    alert_rule_test:
      - alertname: EvenkeelBackendStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, pool: app, backend: a}
            exp_annotations:
              summary: "Backend a of app has stalled"
              description: "It is frozen or far slower than its peers. `evenkeel stats` says which."

  - name: EvenkeelOverrideForgotten
    interval: 1m
    input_series:
      - series: 'evenkeel_backend_overridden{instance="bad", pool="app", backend="a"}'
        values: "1x1500"
      - series: 'evenkeel_backend_overridden{instance="good", pool="app", backend="a"}'
        values: "0x1400 1x100"
    alert_rule_test:
      - alertname: EvenkeelOverrideForgotten
        eval_time: 25h
        exp_alerts:
          - exp_labels: {severity: info, instance: bad, pool: app, backend: a}
            exp_annotations:
              summary: "Backend a of app has been overridden for a day"
              description: "Undo the override, or put the change in the file."

  - name: EvenkeelReloadRefused
    interval: 1m
    input_series:
      - series: 'evenkeel_reload_ok{instance="bad"}'
        values: "0x30"
      - series: 'evenkeel_reload_ok{instance="good"}'
        values: "0x10 1x20"
    alert_rule_test:
      - alertname: EvenkeelReloadRefused
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: "The last reload was refused"
              description: "The earlier file is in force, and a restart would fail. Run `evenkeel check`."

  - name: EvenkeelRestartNeeded
    interval: 1m
    input_series:
      - series: 'evenkeel_reload_needs_restart{instance="bad"}'
        values: "1x30"
      - series: 'evenkeel_reload_needs_restart{instance="good"}'
        values: "0x30"
    alert_rule_test:
      - alertname: EvenkeelRestartNeeded
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: info, instance: bad}
            exp_annotations:
              summary: "Some settings in the file are not in force"
              description: "`evenkeel stats` names them."

  - name: EvenkeelDnsFailing
    interval: 1m
    input_series:
      - series: 'evenkeel_dns_names_failing{instance="bad"}'
        values: "2x30"
      - series: 'evenkeel_dns_names_failing{instance="good"}'
        values: "0x30"
    alert_rule_test:
      - alertname: EvenkeelDnsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: "Names of backends do not resolve"
              description: "The last good answers are in use. `evenkeel stats` gives the errors."

  - name: EvenkeelRedisDown
    interval: 1m
    input_series:
      - series: 'evenkeel_redis_up{instance="bad"}'
        values: "0x30"
      - series: 'evenkeel_redis_up{instance="good"}'
        values: "1x30"
    alert_rule_test:
      - alertname: EvenkeelRedisDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: "Redis cannot be reached"
              description: "Shared limits follow on_redis_failure meanwhile."

  - name: EvenkeelLimitTableFull
    interval: 1m
    input_series:
      - series: 'evenkeel_limit_overflowed_total{instance="bad", limit="each"}'
        values: "0+5x30"
      - series: 'evenkeel_limit_overflowed_total{instance="good", limit="each"}'
        values: "5x30"
    alert_rule_test:
      - alertname: EvenkeelLimitTableFull
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, limit: each}
            exp_annotations:
              summary: "Limit each has more keys than room"
              description: "New keys share one bucket, so clients are limited for each other's traffic."

  - name: EvenkeelLogsDropped
    interval: 1m
    input_series:
      - series: 'evenkeel_dropped_log_lines_total{instance="bad"}'
        values: "0x30"
      - series: 'evenkeel_dropped_access_records_total{instance="bad"}'
        values: "0+5x30"
      - series: 'evenkeel_dropped_log_lines_total{instance="good"}'
        values: "5x30"
      - series: 'evenkeel_dropped_access_records_total{instance="good"}'
        values: "5x30"
    alert_rule_test:
      - alertname: EvenkeelLogsDropped
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: "Log lines or access records are being lost"
              description: "The disk or the reader of stderr is slow or full."

  - name: EvenkeelCertificateExpiring
    interval: 1m
    input_series:
      - series: 'evenkeel_certificate_days_left{instance="bad", file="/etc/soon.pem"}'
        values: "13.5x30"
      - series: 'evenkeel_certificate_lifetime_seconds{instance="bad", file="/etc/soon.pem"}'
        values: "7776000x30"
      - series: 'evenkeel_certificate_days_left{instance="bad", file="/etc/expired.pem"}'
        values: "-2x30"
      - series: 'evenkeel_certificate_days_left{instance="good", file="/etc/renewed.pem"}'
        values: "13.5x17 90x12"
      - series: 'evenkeel_certificate_days_left{instance="good", file="acme:six-days.test"}'
        values: "2x30"
      - series: 'evenkeel_certificate_lifetime_seconds{instance="good", file="acme:six-days.test"}'
        values: "518400x30"
      - series: 'evenkeel_certificate_days_left{instance="bad", file="acme:late.test"}'
        values: "1x30"
      - series: 'evenkeel_certificate_lifetime_seconds{instance="bad", file="acme:late.test"}'
        values: "518400x30"
    alert_rule_test:
      - alertname: EvenkeelCertificateExpiring
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, file: "/etc/soon.pem"}
            exp_annotations:
              summary: "Certificate /etc/soon.pem has expired, or soon will"
              description: "Renew it. If that should happen by itself, 'evenkeel certificates' says what failed."
          - exp_labels: {severity: warning, instance: bad, file: "/etc/expired.pem"}
            exp_annotations:
              summary: "Certificate /etc/expired.pem has expired, or soon will"
              description: "Renew it. If that should happen by itself, 'evenkeel certificates' says what failed."
          - exp_labels: {severity: warning, instance: bad, file: "acme:late.test"}
            exp_annotations:
              summary: "Certificate acme:late.test has expired, or soon will"
              description: "Renew it. If that should happen by itself, 'evenkeel certificates' says what failed."

  - name: EvenkeelCertificateMissing
    interval: 1m
    input_series:
      - series: 'evenkeel_certificate_missing{instance="bad", file="acme:never.test"}'
        values: "1x30"
      - series: 'evenkeel_certificate_missing{instance="good", file="acme:slow.test"}'
        values: "1x10 0x20"
    alert_rule_test:
      - alertname: EvenkeelCertificateMissing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad, file: "acme:never.test"}
            exp_annotations:
              summary: "Certificate acme:never.test has never been issued"
              description: "Handshakes fail for each name that no other certificate has. 'evenkeel certificates' says why."

  - name: EvenkeelRenewalFailing
    interval: 1m
    input_series:
      - series: 'evenkeel_certificate_failing{instance="bad", file="/etc/site.pem"}'
        values: "1x90"
      - series: 'evenkeel_certificate_missing{instance="bad", file="/etc/site.pem"}'
        values: "0x90"
      - series: 'evenkeel_client_trust_failing{instance="bad", file="/etc/crl.pem"}'
        values: "1x90"
      - series: 'evenkeel_certificate_failing{instance="good", file="/etc/mended.pem"}'
        values: "1x30 0x60"
      - series: 'evenkeel_certificate_failing{instance="good", file="acme:never.test"}'
        values: "1x90"
      - series: 'evenkeel_certificate_missing{instance="good", file="acme:never.test"}'
        values: "1x90"
    alert_rule_test:
      - alertname: EvenkeelRenewalFailing
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, file: "/etc/site.pem"}
            exp_annotations:
              summary: "Renewing /etc/site.pem keeps failing"
              description: "The earlier version is still in use. 'evenkeel certificates' says why."
          - exp_labels: {severity: warning, instance: bad, file: "/etc/crl.pem"}
            exp_annotations:
              summary: "Renewing /etc/crl.pem keeps failing"
              description: "The earlier version is still in use. 'evenkeel certificates' says why."

  - name: EvenkeelRevocationListExpiring
    interval: 1m
    input_series:
      - series: 'evenkeel_client_trust_days_left{instance="bad", file="/etc/late.pem"}'
        values: "1x30"
      - series: 'evenkeel_client_trust_lifetime_seconds{instance="bad", file="/etc/late.pem"}'
        values: "604800x30"
      - series: 'evenkeel_client_trust_days_left{instance="good", file="/etc/weekly.pem"}'
        values: "3x30"
      - series: 'evenkeel_client_trust_lifetime_seconds{instance="good", file="/etc/weekly.pem"}'
        values: "604800x30"
      - series: 'evenkeel_client_trust_days_left{instance="good", file="/etc/yearly.pem"}'
        values: "30x30"
      - series: 'evenkeel_client_trust_lifetime_seconds{instance="good", file="/etc/yearly.pem"}'
        values: "31536000x30"
    alert_rule_test:
      - alertname: EvenkeelRevocationListExpiring
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad, file: "/etc/late.pem"}
            exp_annotations:
              summary: "Revocation list /etc/late.pem has expired, or soon will"
              description: "Renew it: once it expires, all clients of its authority are refused."

  - name: EvenkeelCacheDiskFailing
    interval: 1m
    input_series:
      - series: 'evenkeel_cache_disk_failures_total{instance="bad", cache="full"}'
        values: "0x15 1x15"
      - series: 'evenkeel_cache_disk_failures_total{instance="bad", cache="locked"}'
        values: "_x15 1x15"
      - series: 'evenkeel_uptime_seconds{instance="bad"}'
        values: "_x15 0+60x15"
      - series: 'evenkeel_cache_disk_failures_total{instance="good", cache="mended"}'
        values: "7x30"
      - series: 'evenkeel_uptime_seconds{instance="good"}'
        values: "9000+60x30"
    alert_rule_test:
      - alertname: EvenkeelCacheDiskFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, cache: full}
            exp_annotations:
              summary: "The folder of cache full is failing"
              description: "Objects are served from memory, but may not outlast a restart. The log says why."
          - exp_labels: {severity: warning, instance: bad, cache: locked}
            exp_annotations:
              summary: "The folder of cache locked is failing"
              description: "Objects are served from memory, but may not outlast a restart. The log says why."

  - name: EvenkeelGrpcCallsFailing
    interval: 1m
    input_series:
      - series: 'evenkeel_listener_grpc_calls_total{instance="bad", listener="rpc", status="ok"}'
        values: "0+90x30"
      - series: 'evenkeel_listener_grpc_calls_total{instance="bad", listener="rpc", status="unavailable"}'
        values: "0+10x30"
      - series: 'evenkeel_listener_grpc_calls_total{instance="good", listener="rpc", status="not_found"}'
        values: "0+99x30"
      - series: 'evenkeel_listener_grpc_calls_total{instance="good", listener="rpc", status="internal"}'
        values: "0+1x30"
    alert_rule_test:
      - alertname: EvenkeelGrpcCallsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad, listener: rpc}
            exp_annotations:
              summary: "Over 5% of the gRPC calls of rpc fail"
              description: "They count as 2xx responses. The access log has each call's grpc_status."
