# The sidecar on feed-b. It rewrites graphs itself, and asks its leader for slots and groups.
# It is not ready while its worker list or its sharding section differs from the leader's.

listen: 127.0.0.1:7070
leader: feed-a.example:7071   # the leader's grpc_listen

workers:
  - feed-a.example:5051
  - feed-b.example:%port%
  - /worker/task/2:%port_worker%
self: 1                       # an index or an address

sharding:
  policy: file_or_data
  mode: safe
  seed: 0

collectives:
  on_restart: new_generation

state: /var/lib/tfsidecar/state.db

access:
  token_file: /etc/tfsidecar/token   # the same token as the leader's
