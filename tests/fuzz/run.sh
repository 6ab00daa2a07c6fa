#!/bin/sh
# run.sh FOLDER TARGET CORPUS OPTION...: runs one target, and prints its count or its finding.
# FOLDER holds the program and the seeds. New inputs are added to CORPUS.
set -eu
folder=$1 target=$2 corpus=$3
shift 3
log=$folder/$target.log
found=tests/fuzz/found/$target
[ -d "$found" ] || found=
case $target in
arm64_*) program=fuzzer_arm64 ;;
*) program=fuzzer ;;
esac
mkdir -p "$corpus"

# A size in a header may ask for more than there is. The product checks what malloc returns.
export ASAN_OPTIONS=allocator_may_return_null=1:max_allocation_size_mb=512:quarantine_size_mb=32
export UBSAN_OPTIONS=print_stacktrace=1
if FUZZ_TARGET=$target "$folder/$program" -timeout=25 -malloc_limit_mb=1000000 -print_final_stats=1 \
	-artifact_prefix="$folder/$target-" "$@" "$corpus" "$folder/seeds/$target" ${found:+"$found"} \
	>"$log" 2>&1; then
	echo "fuzz $target: $(sed -n 's/^stat::number_of_executed_units: //p' "$log") inputs"
else
	grep -v '^#[0-9]' "$log" | tail -n 70
	echo "fuzz $target failed; mend it, and add the input to tests/fuzz/found/$target/" >&2
	exit 1
fi
