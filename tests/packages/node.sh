#!/bin/bash
# shellcheck disable=SC2317 # cases and conditions are called by name
# Runs the cases that nodes.py names, as a unit in a guest, and prints the results for test_nodes.py.
# It waits for samples and never for a time, since a busy host makes a guest miss its ticks.
dumps=/var/lib/stacktally
cpu=/sys/devices/system/cpu/cpu1/online
export SYSTEMD_BUS_TIMEOUT=900
mkdir /out
cd /out || exit

finish() {
	dmesg -n 1
	echo "$(cut -d ' ' -f 1 /proc/uptime) ====="
	tar cz . | base64
	echo =====
}

# wait_for CONDITION...: gives up on the guest if the agent has ended.
wait_for() {
	local deadline=$((SECONDS + 600))
	until "$@"; do
		if ((SECONDS > deadline)) || ! kill -0 "$agent"; then
			echo "gave up waiting for: $*"
			journalctl --no-pager -n 20 -u stacktally
			tail ./*.err
			exit 1
		fi
		sleep 0.5
	done
}

dumped() {
	compgen -G "$dumps/*.folded" >/dev/null
}

# sampled COUNT PATTERN
sampled() {
	cat $dumps/*.folded 2>/dev/null | awk -v wanted="$1" "/$2/"' { n += $NF } END { exit n < wanted }'
}

profile_redis() {
	redis-benchmark -q -l -t set,get,incr,lpush,lpop,sadd,zadd -r 10000 -n 2000 -P 32 -c 4 >/dev/null &
	wait_for sampled 1 '^redis-server;.*;processCommand;'
	# These began before the agent had redis's unwind tables.
	rm $dumps/*.folded
	wait_for sampled 200 '^redis-server;'
	kill $!
}

profile_new_cpu() {
	echo 1 >$cpu
	taskset 2 /trial/latecomer 3600 &
	wait_for sampled 20 '^latecomer;'
	kill $!
	wait $!
	echo 0 >$cpu
}

# observe NAME WORK: notes what the agent's threads and helpers may still do once they have worked.
observe() {
	local group
	"$2"
	group=/sys/fs/cgroup$(cut -d : -f 3 "/proc/$agent/cgroup")
	sed 's|.*|/proc/&/status|' "$group/cgroup.threads" | xargs cat >"$1.threads"
	cat /proc/sys/kernel/perf_event_paranoid >"$1.paranoid"
}

# as_service NAME WORK
as_service() {
	systemctl start stacktally
	agent=$(systemctl show --value -p MainPID stacktally)
	[ "$agent" != 0 ] || agent=none
	observe "$@"
	systemctl stop stacktally
	systemctl show -p Result -p ExecMainStatus -p NRestarts stacktally >"$1.unit"
	sed -n 's/^ExecMainStatus=//p' "$1.unit" >"$1.status"
	journalctl --sync
	journalctl -o cat --cursor-file=/run/cursor _SYSTEMD_UNIT=stacktally.service >"$1.err"
	: >"$1.out"
	mv $dumps "$1"
}

# contain CONFIG NAME
contain() {
	mkdir -p $dumps
	crun run --config "/trial/$1.json" --pid-file "/run/$2.pid" "$2" >"$2.out" 2>"$2.err"
	echo $? >"$2.status"
}

# as_pod NAME WORK
as_pod() {
	local runtime
	contain pod "$1" &
	runtime=$! agent=$!
	wait_for test -s "/run/$1.pid"
	agent=$(cat "/run/$1.pid")
	wait_for dumped
	observe "$@"
	kill "$agent"
	wait $runtime
	mv $dumps "$1"
}

case_stock() {
	systemctl start redis-server
	as_service service profile_redis
	contain check pod_check
	as_pod pod profile_redis
}

case_hotplug() {
	as_service service profile_new_cpu
	as_pod pod profile_new_cpu
}

without() {
	contain "check_without_$1" "check_without_$1"
	contain "record_without_$1" "record_without_$1"
	rmdir $dumps
}

case_without_SYS_ADMIN() {
	without SYS_ADMIN
}

case_without_SYS_RESOURCE() {
	without SYS_RESOURCE
}

# Ubuntu's default.
case_paranoid_4() {
	echo 4 >/proc/sys/kernel/perf_event_paranoid
	as_service service_4 profile_redis
	as_pod pod_4 profile_redis
}

for each in ${CASES//,/ }; do
	echo "$(cut -d ' ' -f 1 /proc/uptime) $each"
	"case_$each"
done
finish
