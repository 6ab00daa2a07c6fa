#!/bin/sh
# depends.sh PROGRAM: prints the Debian packages of the libraries that it is linked to.
set -eu

headers=$(objdump --private-headers "$1")
for library in $(echo "$headers" | awk '$1 == "NEEDED" { print $2 }'); do
	owner=$(dpkg-query --search "*/$(gcc -print-multiarch)/$library")
	echo "${owner%%:*}"
done
