# The API servers of two Kubernetes clusters on one port. TLS passes through, so that the servers
# see their clients' certificates, and evenkeel holds no key.
#
#   evenkeel run -c conf/passthrough.yaml
#   kubectl --server https://127.0.0.1:8443 get nodes
#
# The checks need each cluster's CA, which kubeadm keeps in /etc/kubernetes/pki/ca.crt. Write
# your own values over the variables, or set them in the environment.

x-ready: &ready
  type: http
  path: /readyz
  interval: "${CHECK_INTERVAL:-1s}"
  timeout: 2s

listeners:                          # TCP has no idle timeout unless you set one, so watches last
  api:
    bind: "${API:-127.0.0.1:8443}"
    pool: production                # serves any other server name, and clients that send none
    routes:
      - match: {sni: "${STAGING_NAME:-staging.example.com}"}
        pool: staging

pools:                              # no tls on these pools: it would encrypt the client's TLS again
  production:
    balance: least_load             # connections are long-lived, so balance by the number open
    backends:
      - {name: one, address: "${PRODUCTION1:-127.0.0.1:6443}"}
      - {name: two, address: "${PRODUCTION2:-127.0.0.1:6444}"}
    health:
      <<: *ready
      tls:
        ca: "${PRODUCTION_CA:-production-ca.pem}"
        server_name: kubernetes     # a name in every API server's certificate

  staging:
    backends: "${STAGING:-127.0.0.1:6445}"
    health:
      <<: *ready
      tls: {ca: "${STAGING_CA:-staging-ca.pem}", server_name: kubernetes}
