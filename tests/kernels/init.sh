#!/bin/sh
# A guest's only process at boot. It records the cases that test_kernels.py judges, sends the
# results out through the second serial port, and powers off.
/bin/busybox --install -s /bin
export PATH=/bin:/work
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
mount -t securityfs security /sys/kernel/security
mkdir /out /cgroup /cgroup1 /mnt
cd /out || exit

# run NAME ARGUMENT...
run() {
	name=$1
	shift
	echo "case $name"
	stacktally "$@" >"$name.out" 2>"$name.err"
	echo $? >"$name.status"
}

# record NAME OPTION...
record() {
	name=$1
	shift
	run "$name" record -v -F 199 --stats "$name.json" "$@"
}

module() {
	insmod "/modules/$1.ko"
}

mount -t cgroup -o cpu cpu /cgroup1
mkdir /cgroup1/old
run cgroup_v1 record -d 1 --cgroup /cgroup1/old
record label_v1 --group-by cgroup -- sh -c 'echo $$ >/cgroup1/old/tasks; exec burner 0.3'
mount -t cgroup2 cgroup2 /cgroup
run cgroup_hybrid record -d 1 --cgroup /cgroup1/old
run check check -v --json

record command -- burner 3
record deep -- shapes deep 0.5 1000
record signal -- shapes on_other_stack 0.5
record vdso -- shapes clock_loop 0.5

record python -- python3 -IS -c 'import time
def inner():
    until = time.thread_time() + 1.5
    while time.thread_time() < until: sum(range(1000))
def outer(): list(inner() for _ in "x")
outer()'
record jit -- jitter 1 map compiled
record off_cpu --off-cpu -- sleeper naps 10
record wall --wall -- sleeper mixed 5
python3 -IS -c 'import time
def nap(): open("/asleep", "w"); time.sleep(600)
nap()' &
until [ -e /asleep ]; do sleep 0.2; done
record asleep --off-cpu -d 3 -p $!
kill $!

mkdir -p /cgroup/service/inner
outsider 600 &
outsider=$!
sh -c 'echo $$ >/cgroup/service/inner/cgroup.procs; exec burner 600' &
inside=$!
record pid -d 1 -p $inside
record cgroup -d 1 --cgroup service --group-by process,cgroup
kill $inside
# shellcheck disable=SC2016 # the inner shell expands it
unshare -pf --mount-proc sh -c 'burner 600 & stacktally "$@"; kill $!' sh \
	record -F 199 -d 1 --stats namespace.json >namespace.out 2>namespace.err
echo $? >namespace.status
kill $outsider

module brd
(while :; do
	dd if=/dev/zero of=/dev/ram0 bs=64k count=256 conv=fsync 2>/dev/null
	cp /work/one /mnt/fresh && /mnt/fresh 0.1 && rm /mnt/fresh
	sleep 0.1
done) &
churn=$!
record host -d 5 --idle --annotate
kill $churn

# The profiler is stopped while these run, so only their paths are left to find them by.
module overlay
mkdir /lower /upper /spare /merged
cp /work/one /lower/app
mount -t overlay -o lowerdir=/lower,upperdir=/upper,workdir=/spare overlay /merged
# shellcheck disable=SC2016
record overlay -- sh -c 'kill -STOP $PPID; /merged/app 0.3; kill -CONT $PPID'

module loop
module squashfs
# shellcheck disable=SC2016
record squashfs -- sh -c 'for image in one two; do
	losetup /dev/loop0 /work/$image.squashfs && mount -r /dev/loop0 /mnt &&
	/mnt/app 1 && umount /mnt; losetup -d /dev/loop0; done'

echo 0 >/sys/devices/system/cpu/cpu1/online
record offline -- burner 0.3
echo 1 >/sys/devices/system/cpu/cpu1/online

# The second CPU is away at the start, comes, goes and comes back.
echo 0 >/sys/devices/system/cpu/cpu1/online
# shellcheck disable=SC2016
record hotplug -- sh -c 'for program in burner outsider; do
	echo 1 >/sys/devices/system/cpu/cpu1/online && sleep 2 && taskset 2 $program 1
	echo 0 >/sys/devices/system/cpu/cpu1/online; done'
echo 1 >/sys/devices/system/cpu/cpu1/online

# shellcheck disable=SC2016
record clock --dir dumps --interval 1s -- sh -c 'burner 600 & start=$(date +%s)
	for step in 0 0 3600; do sleep 2; date -s @$((start + step)) >/dev/null; done; sleep 2; kill $!'
run clock_report report dumps

cp /proc/kallsyms /symbols
echo 2 >/proc/sys/kernel/kptr_restrict
record hidden -- dd if=/dev/zero of=/dev/null bs=1M count=300
record given --kallsyms /symbols -- dd if=/dev/zero of=/dev/null bs=1M count=300
echo 0 >/proc/sys/kernel/kptr_restrict

echo 500 >/proc/sys/kernel/perf_event_max_sample_rate
run too_fast record -d 1 -F 999

echo integrity >/sys/kernel/security/lockdown
record integrity -- burner 0.3
echo confidentiality >/sys/kernel/security/lockdown
run confidentiality record -d 1
umount /sys/kernel/security
run confidentiality_unseen record -d 1

dmesg >kernel.log
stty -F /dev/ttyS1 raw
tar cz . >/dev/ttyS1
poweroff -f
