#!/bin/bash
#SBATCH --nodes=3
#SBATCH --ntasks-per-node=1
#
# Runs a command on each node, beside a sidecar. The first node's sidecar leads.
#   sbatch configs/deploy/slurm.sh python3 train.py
# There, tfsidecar.shard(dataset) gives each node its share. Submit from a shared folder.
set -euo pipefail

# Everyone who can read the token can call the sidecars, so it lives in a private folder.
JOB_FOLDER=$(mktemp -d "$PWD/tfsidecar-$SLURM_JOB_ID.XXXXXX")
trap 'rm -rf "$JOB_FOLDER"' EXIT
export JOB_FOLDER TFSIDECAR_TOKEN_FILE=$JOB_FOLDER/token
openssl rand -hex 32 >"$TFSIDECAR_TOKEN_FILE"

# Each sidecar fills in the variables, and takes `self` from the name of its node.
cat >"$JOB_FOLDER/config.yaml" <<'CONFIG'
listen: 127.0.0.1:7070
grpc_listen: 0.0.0.0:7071
leader: ${LEADER}
workers_from:
  format: slurm
  env: SLURM_JOB_NODELIST
collectives:
  on_restart: new_generation
access:
  token_file: ${TFSIDECAR_TOKEN_FILE}
CONFIG

FIRST_NODE=$(LEADER='' tfsidecar check --config "$JOB_FOLDER/config.yaml" | awk 'NR == 1 { print $2 }')
export FIRST_NODE

run_task() {
    export LEADER=$FIRST_NODE:7071
    [ "$SLURMD_NODENAME" != "$FIRST_NODE" ] || LEADER=
    tfsidecar serve --config "$JOB_FOLDER/config.yaml" &
    trap 'kill $!; wait' EXIT

    # A follower is ready once it has compared its settings with the leader's.
    curl --silent --fail --output /dev/null --noproxy '*' --retry 60 --retry-delay 1 \
        --retry-all-errors http://127.0.0.1:7070/readyz
    "$@"

    # The leader outlives the other nodes' commands, which may still need it.
    touch "$JOB_FOLDER/done.$SLURM_PROCID"
    while [ -z "$LEADER" ] &&
        [ "$(find "$JOB_FOLDER" -name 'done.*' | wc -l)" -lt "$SLURM_NTASKS" ]; do
        sleep 1
    done
}
export -f run_task

srun --kill-on-bad-exit bash -ec 'run_task "$@"' task "$@"
