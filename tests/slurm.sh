#!/usr/bin/env bash
# Runs a command with a two-node Slurm beside it, on loopback in a network namespace of its own. It needs root, and
# Debian's slurmctld, slurmd, slurm-client, munge and iproute2.
#
#   tests/slurm.sh cargo test --test suite slurm:: -- --ignored --test-threads 1
#
# The command finds the cluster's folder in BATCH_TUI_TEST_CLUSTER. There, NODE.pid holds each slurmd's process id,
# and `start-node NODE` starts it again.
set -euo pipefail
if [ "${1:-}" != --inside ]; then
    exec unshare --net "$0" --inside "$@"
fi
shift
PATH=$PATH:/usr/sbin

ip link set lo up
# With 127.0.0.1 alone, name look-ups fail and slurmd dies.
ip address add 127.0.0.2/8 dev lo

cluster=$(mktemp -d)
chmod 755 "$cluster"
export BATCH_TUI_TEST_CLUSTER=$cluster SLURM_CONF=$cluster/slurm.conf

stop() {
    timeout 5 scancel --user root 2>/dev/null || true
    for _ in $(seq 50); do
        [ -n "$(timeout 2 squeue --noheader 2>/dev/null)" ] || break
        sleep 0.1
    done
    for daemon in n1 n2 slurmctld munged; do
        [ ! -f "$cluster/$daemon.pid" ] || kill -KILL "$(cat "$cluster/$daemon.pid")" 2>/dev/null || true
    done
    rm -rf "$cluster"
}
trap stop EXIT

cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$cluster/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
ReturnToService=2
SlurmdTimeout=10
MailProg=/bin/true
StateSaveLocation=$cluster/state
SlurmctldPidFile=$cluster/slurmctld.own-pid
SlurmctldLogFile=$cluster/slurmctld.log
SlurmdSpoolDir=$cluster/spool-%n
SlurmdPidFile=$cluster/%n.own-pid
SlurmdLogFile=$cluster/%n.log
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17001 CPUs=4
NodeName=n2 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17002 CPUs=4
PartitionName=etl Nodes=n1,n2 Default=YES State=UP
CONF
cat >"$cluster/start-node" <<START
#!/bin/sh
$(command -v slurmd) -D -N "\$1" </dev/null >/dev/null 2>&1 &
echo \$! >"$cluster/\$1.pid"
START
chmod +x "$cluster/start-node"
mkdir "$cluster/state" "$cluster/spool-n1" "$cluster/spool-n2"

start() {
    "$@" </dev/null >"$cluster/$1.out" 2>&1 &
    echo $! >"$cluster/$1.pid"
    disown
}
await() {
    for _ in $(seq 300); do
        if "$@"; then return; fi
        sleep 0.1
    done
    echo "Slurm did not start" >&2
    tail "$cluster"/*.log "$cluster"/*.out >&2
    exit 1
}
both_nodes_idle() {
    [ "$(sinfo --noheader --Node --states idle --format %t 2>/dev/null | grep -cx idle)" = 2 ]
}

(umask 077 && head -c 128 /dev/urandom >"$cluster/munge.key")
start munged --foreground --force --socket "$cluster/munge.socket" --key-file "$cluster/munge.key" \
    --pid-file "$cluster/munged.own-pid" --seed-file "$cluster/munge.seed"
await test -S "$cluster/munge.socket"
start slurmctld -D -c
"$cluster/start-node" n1
"$cluster/start-node" n2
await both_nodes_idle

"$@"
