#!/usr/bin/env bash
# tidy.sh CACHE FILE FLAG...: clang-tidy, unless it has passed exactly this input before. The analyzer
# takes minutes over the tree, and a header's change concerns only the files that include it.
set -euo pipefail
cache=$1 file=$2
shift 2

key=$({
	echo "$file $*"
	stat -Lc '%n %s %Y' "$(command -v clang-tidy)"
	"${CLANG:-clang}" -w -M -MT .clang-tidy "$@" "$file" | tr -d ':\134' | xargs sha256sum
} | sha256sum)
mark=$cache/${key%% *}
[ ! -e "$mark" ] || exit 0

# Huge pages spare the analyzer a tenth of its time.
if ! said=$(GLIBC_TUNABLES=glibc.malloc.hugetlb=1 clang-tidy --quiet "$file" -- "$@" 2>&1); then
	echo "$said"
	exit 1
fi
mkdir -p "$cache"
touch "$mark"
