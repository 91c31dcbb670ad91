listen: :1
grpc_listen: "[::1]:0"
workers:
- a:1
- a:%port%
self: a:2
leader: [l:1]
state: ${HOME}
sharding: {policy: auto, seed: -1}
access: {tls: {ca_file: a, cert_file: c, key_file: k}}
limits: {wait: 1.5s, graph_bytes: 1KB}
