# Each client address always reaches the same backend. To see which, with no daemon running:
#
#   evenkeel where -c conf/hashing.yaml sessions 192.0.2.7
#   evenkeel where -c conf/hashing.yaml sessions --down two 192.0.2.7

listeners:
  sessions: {bind: 127.0.0.1:7000, pool: sessions}

pools:
  sessions:
    balance: rendezvous
    hash_key: client_ip
    on_down: next                   # or fail, if another backend would give a wrong answer
    backends:                       # the hash uses the name, so an address can change
      - {name: one, address: 127.0.0.1:7001}
      - {name: two, address: 127.0.0.1:7002}
      - {name: three, address: 127.0.0.1:7003, weight: 2}
    health:
      type: tcp
      close_sessions: true          # move clients off a backend as soon as it is down
