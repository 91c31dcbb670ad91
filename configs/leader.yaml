# The sidecar on feed-a, which leads: it hands out slots and forms groups for all the others.
# docs/config.md describes every key.

listen: 127.0.0.1:7070        # HTTP, for this host's own worker and for you
grpc_listen: 0.0.0.0:7071     # for the other sidecars

# A worker's position in this list is its index. Every sidecar needs the same list.
workers:
  - feed-a.example:5051                # this address only
  - feed-b.example:%port%              # any port on this host
  - /worker/task/2:%port_worker%       # a task path, with a named port
self: feed-a.example:5051     # the worker beside this sidecar

# For requests that name none. Every sidecar needs the same settings.
sharding:
  policy: file_or_data
  mode: safe
  seed: 0

# TensorFlow uses the same group keys on every run, so let a new run start its groups afresh.
collectives:
  on_restart: new_generation

# Slots and groups outlast a restart.
state: /var/lib/tfsidecar/state.db

# Other hosts can reach grpc_listen, so callers need a token: `openssl rand -hex 32` makes one.
access:
  token_file: /etc/tfsidecar/token
