#!/bin/sh
# shellcheck disable=SC2016,SC2317 # inner shells expand what is quoted; cases are called by name
# A guest's only process at boot. It records the cases that the kernel's command line names, prints
# the results for test_kernels.py to judge, and powers off.
/bin/busybox --install -s /bin
export PATH=/bin:/work
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
mount -t securityfs security /sys/kernel/security
mkdir /out /cgroup /cgroup1 /mnt
cd /out || exit
# Emulated interrupts are so slow that the kernel would lower its limit on the rate.
echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent

# run NAME ARGUMENT...
run() {
	name=$1
	shift
	echo "$(cut -d ' ' -f 1 /proc/uptime) $name"
	stacktally "$@" >"$name.out" 2>"$name.err"
	echo $? >"$name.status"
}

# record NAME OPTION...
record() {
	name=$1
	shift
	run "$name" record -v -F 1999 --stats "$name.json" "$@"
}

module() {
	insmod "/modules/$1.ko"
}

mount_cgroups() {
	[ -e /cgroup/cgroup.procs ] || mount -t cgroup2 cgroup2 /cgroup
}

case_cgroup_v1() {
	mount -t cgroup -o cpu cpu /cgroup1
	mkdir /cgroup1/old
	run cgroup_v1 record -d 1 --cgroup /cgroup1/old
	record label_v1 --group-by cgroup -- sh -c 'echo $$ >/cgroup1/old/tasks; exec burner 0.05'
	mount_cgroups
	run cgroup_hybrid record -d 1 --cgroup /cgroup1/old
}

case_check() {
	VERIFIER_STATS=verifier LD_PRELOAD=/work/verifier_stats.so run check check -v --json
	unset VERIFIER_STATS LD_PRELOAD
}

# Each shape runs under a name of its own.
case_stacks() {
	cat >/chain.py <<-'END'
		import time
		def inner():
		    until = time.thread_time() + 0.08
		    while time.thread_time() < until: sum(range(1000))
		def outer(): list(inner() for _ in "x")
		outer()
	END
	record stacks -- sh -c 'shape() {
			ln -s /work/$1 /tmp/$2 && as=$2 && shift 2 && /tmp/$as "$@"
		}
		shape shapes deep deep 0.04 1000
		for name in clock_loop big_frame realigned short_calls through_plt \
			wild_call coroutine thread_churn; do shape shapes $name $name 0.04; done
		shape stub_loop in_stub 0.04
		(export LD_BIND_NOT=1 && shape shapes unbound through_plt 0.04)
		shape bare bare growing 0.04
		# A walk that waits for its table cannot leave an alternate stack, see a final zero,
		# or undo a uretprobe.
		shape musl first leaf 0.01 && sleep 1
		shape musl musl_threads thread_churn 0.04
		shape musl musl on_other_stack 0.04
		shape shapes on_other_stack on_other_stack 0.04
		burner 0.15
		shape probed early 0.01 && sleep 1 && /work/probed 0.04
		gopher 0.08
		python3 -IS /chain.py
		jitter 0.05 map compiled'
}

case_waits() {
	record off_cpu --off-cpu -- sleeper naps 10
	python3 -IS -c 'import time
def nap(): open("/asleep", "w"); time.sleep(600)
nap()' &
	until [ -e /asleep ]; do sleep 0.2; done
	sleep 0.2
	record asleep --off-cpu -d 3 -p $!
	kill $!
	# The shell hides which runtime is to come, so its walker replaces programs that are running.
	record late --off-cpu -- sh -c 'python3 -IS -c "import time
def nap(): time.sleep(1)
for _ in range(5): nap()"'
	case_states
}

case_states() {
	ifconfig lo up
	record wakers --off-cpu --wakers --group-by state -- waiter kinds 5
	record queued --wall -F 99 --group-by state -- waiter crowded 10
	throttle throttled --wall --group-by state
	throttle limited
}

# throttle NAME OPTION...: records a burner that may have a fifth of a CPU, and keeps its cpu.stat.
throttle() {
	mount_cgroups
	if [ -e /cgroup1/cpu.stat ]; then
		group=/cgroup1/$1
		mkdir -p "$group/inner"
		echo 20000 >"$group/cpu.cfs_quota_us"
	else
		group=/cgroup/$1
		mkdir -p "$group/inner"
		echo +cpu >/cgroup/cgroup.subtree_control
		echo +cpu >"$group/cgroup.subtree_control"
		echo 20000 >"$group/cpu.max"
	fi
	record "$@" -F 499 -- sh -c 'echo $$ >"$0/inner/cgroup.procs"; exec burner 0.4' "$group"
	cat "$group/cpu.stat" >"$1.stat"
}

# count NAME OPTION...
count() {
	name=$1
	shift
	run "$name" record -v --stats "$name.json" "$@"
}

case_slices() {
	record sliced --slice 10ms -o sliced.pb.gz -o - -- burner 0.15
	run offsets report sliced.pb.gz --group-by offset
	run sliced_hits record --slice 1ms -e uprobe:/work/caller:cheap -o hits.pb.gz -- caller split 300
	run offsets_of_hits report hits.pb.gz --group-by offset
}

case_probes() {
	count uprobe -e uprobe:/work/caller:cheap --weight arg2 -- caller split 300
	count syscall -e syscalls:sys_enter_write --weight arg3 -- caller split 300
	count tracepoint -e raw_syscalls:sys_exit --weight ret -- caller split 300
	count kprobe -e kprobe:vfs_write --weight arg3 -- caller split 300
	count usdt -e 'usdt:/work/caller:shop:*' --weight arg2 -- caller split 300
	count syscall_time -e syscalls --weight time -- caller naps 10
	count kprobe_time -e kprobe:hrtimer_nanosleep --weight time -- caller naps 10
	count uprobe_time -e 'uprobe:/work/caller:timed_*' --weight time -- caller naps 10
	count leaks --leaks -- hoarder kinds 3
	count probed_python -e syscalls:sys_enter_getppid -- python3 -IS -c 'import posix
def often(): posix.getppid()
for _ in range(50): often()'
	run misspelt record -e kprobe:vfs_wirte -- true
}

case_java() {
	record java -- /java/bin/java -Xmx200m -XX:+UseG1GC -XX:-UsePerfData -Djava.library.path=/tour \
		-cp /tour Tour 0.08 split inlined deep dispatch exceptions copies jni garbage
}

# The first run gives the time to read libnode.so, as a service would have.
case_node() {
	record node -- sh -c '/node -e "setTimeout(() => {}, 2000)" && exec /node "$@"' sh /js/tour.js \
		0.05 split inlined deep callbacks exceptions generators garbage regexp wasm addon names
}

# Adds it to the next case.
case_erlang() {
	touch /languages/with_erlang
}

# The idle ones have the walkers loaded at the start, all at once.
case_languages() {
	for each in proc dev sys; do mkdir /languages/$each && mount --bind /$each /languages/$each; done
	chroot /languages /bin/sh /tours.sh &
	until [ -e /languages/targets ]; do sleep 0.2; done
	record languages -p "$(cat /languages/targets)" &
	until grep -qs sampling languages.err; do sleep 0.2; done
	sleep 2
	touch /languages/sampling
	wait
	cp /languages/*.said .
}

case_wall() {
	record wall --wall -- sleeper mixed 3
}

case_targets() {
	mount_cgroups
	mkdir -p /cgroup/service/inner
	record pid -- sh -c 'burner 0.05; echo $$ >/started; sleep 1' &
	until [ -e /started ]; do sleep 0.1; done
	outsider 0.05
	wait $!
	record cgroup --cgroup service --group-by process,cgroup -d 2 &
	until grep -qs sampling cgroup.err; do sleep 0.1; done
	sh -c 'echo $$ >/cgroup/service/inner/cgroup.procs; exec burner 0.05'
	outsider 0.05
	wait $!
	case_rules
}

# The command is no target, and only keeps the run going.
case_rules() {
	set -- --name 'b[u]rn*' --uid 7 --unit web --group-by service,process -a -- sh -c '
		OTEL_SERVICE_NAME=pay burner 0.05
		mkdir -p /cgroup/$$/web.service /cgroup/$$/other.service
		for each in web other; do
			sh -c "echo \$\$ >/cgroup/$$/$each.service/cgroup.procs; exec outsider 0.05"
		done'
	record rules "$@"
	count rules_probed -e syscalls:sys_enter_exit_group "$@"
	OTEL_SERVICE_NAME=dormant sleep 600 &
	sleep 0.2
	record rules_asleep --off-cpu -d 1 --name sleep --group-by service
	kill $!
}

case_dumps() {
	record dumps --dir dumps --interval 1s -- sh -c 'for i in 1 2 3; do burner 0.05; sleep 2; done'
	run dumps_report report dumps
}

case_host() {
	module brd
	record host -d 2 --idle --annotate &
	until grep -qs sampling host.err; do sleep 0.1; done
	for _ in 1 2; do
		dd if=/dev/zero of=/dev/ram0 bs=64k count=256 conv=fsync 2>/dev/null
		cp /work/one /mnt/fresh && /mnt/fresh 0.03 && sleep 0.1 && rm /mnt/fresh
	done
	wait $!
}

case_files() {
	module overlay
	module loop
	module squashfs
	mkdir /lower /upper /spare /merged
	cp /work/one /lower/merged
	mount -t overlay -o lowerdir=/lower,upperdir=/upper,workdir=/spare overlay /merged
	# The profiler is stopped while the first runs, so only its path is left to find it by.
	record files -- sh -c 'kill -STOP $PPID; /merged/merged 0.03; kill -CONT $PPID
		for image in one two; do
			losetup /dev/loop0 /work/$image.squashfs && mount -r /dev/loop0 /mnt && /mnt/app 0.05
			until umount /mnt; do sleep 0.2; done
			losetup -d /dev/loop0
		done'
}

case_namespace() {
	(
		until grep -qs sampling namespace.err; do sleep 0.1; done
		outsider 0.05
	) &
	unshare -pf --mount-proc sh -c '(until grep -qs sampling namespace.err; do sleep 0.1; done
		burner 0.05) & stacktally "$@"' sh \
		record -v -F 1999 -d 2 --stats namespace.json >namespace.out 2>namespace.err
	echo $? >namespace.status
}

case_offline() {
	cat /sys/devices/system/cpu/possible >possible
	echo 0 >/sys/devices/system/cpu/cpu1/online
	record offline -F 199 -- sh -c 'taskset 1 ticker 199 110; taskset 4 tocker 199 110'
}

# The second CPU is away at the start, comes, goes and comes back.
case_hotplug() {
	cat >/hotplug.sh <<-'END'
		for program in burner outsider; do
			echo 1 >/sys/devices/system/cpu/cpu1/online
			taskset 2 $program 600 &
			until cat hotplug/*.folded 2>/dev/null |
				awk "/^$program;.*;main[; ]/"' { n += $NF } END { exit n <= 100 }'; do
				kill -0 $! || exit
				sleep 0.3
			done
			kill $!
			wait
			echo 0 >/sys/devices/system/cpu/cpu1/online
		done
	END
	record hotplug -F 199 --dir hotplug --interval 1s -- sh /hotplug.sh
	stacktally report hotplug >hotplug.out
}

case_crowd() {
	record crowd -F 99 --group-by process,tid -- sh -c 'for cpu in $(seq 0 63); do
		taskset -c $cpu ticker 99 5; done'
}

case_clock() {
	record clock --dir stepped --interval 1s -- sh -c 'start=$(date +%s)
		for step in 0 0 3600 3602; do burner 0.05; sleep 2; date -s @$((start + step)) >/dev/null; done'
	run clock_report report stepped
}

case_hidden() {
	cp /proc/kallsyms /symbols
	echo 2 >/proc/sys/kernel/kptr_restrict
	record hidden -- dd if=/dev/zero of=/dev/null bs=1M count=50
	record given --kallsyms /symbols -- dd if=/dev/zero of=/dev/null bs=1M count=50
}

case_rate() {
	echo 25 >/proc/sys/kernel/perf_cpu_time_max_percent
	echo 500 >/proc/sys/kernel/perf_event_max_sample_rate
	run too_fast record -d 1 -F 999
}

case_lockdown() {
	echo integrity >/sys/kernel/security/lockdown
	record integrity -- burner 0.05
	echo confidentiality >/sys/kernel/security/lockdown
	run confidentiality record -d 1
	umount /sys/kernel/security
	run confidentiality_unseen record -d 1
}

case_btf() {
	cp /sys/kernel/btf/vmlinux /types
	mount -t tmpfs none /sys/kernel/btf
	run no_btf record -d 1
	record btf --btf /types -- burner 0.05
	run btf_off_cpu record -d 1 --btf /types --off-cpu
	run btf_check check --json --btf /types
	run other_btf record -d 1 --btf /work/other.btf
}

case_cycles() {
	record cycles -e cycles -- burner 0.15
}

case_perf_data() {
	perf record -q -N -e cpu-clock -F 1999 --call-graph dwarf -o /perf.data -- burner 0.15
	run perf_data report /perf.data
}

case_listing() {
	run listed record -F 1999 -o listed.pb.gz -- shapes short_calls 0.05
	run listing report listed.pb.gz --disasm pushy
}

case_signing() {
	grep -E -m 1 '^Features' /proc/cpuinfo >features
	grep -m 1 KernelPageSize /proc/self/smaps >page_size
}

for each in $(echo "${cases?}" | tr , ' '); do
	"case_$each"
done
dmesg >kernel.log
dmesg -n 1
echo "$(cut -d ' ' -f 1 /proc/uptime) ====="
tar cz . | base64
echo =====
poweroff -f
