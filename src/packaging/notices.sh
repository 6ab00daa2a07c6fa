#!/bin/sh
# notices.sh VERSION: prints what must go with the static program, from the libraries that built it.
set -eu

cat <<END
stacktally $1, statically linked

It holds the libraries below. glibc, elfutils and parts of libiberty are under the GNU LGPL, which
entitles you to their source and to link the program with changed versions of them. Whoever passes
this file on must offer that source, in the versions named here, and stacktally-$1.tar.gz, from which
"make static" links the program again. libbpf and zstd are used under their BSD licences.

END
cat LICENSE

# Prints the file's package, and that one's source and version.
owner_of() {
	if [ -n "${SYSROOT-}" ]; then
		grep -s -m 1 "^$1 " "$SYSROOT/owners" | cut -d ' ' -f 2-
		return
	fi
	case $1 in
	*.h) path=/usr/include/$1 ;;
	*) path=$(realpath "$($CC -print-file-name="$1")") ;;
	esac
	owner=$(dpkg-query --search "$path" 2>/dev/null) || return 0
	# shellcheck disable=SC2016 # the fields are dpkg's
	dpkg-query --show -f '${Package} ${source:Package} ${source:Version}' "${owner%%: *}"
}

for file in libc.a libgcc.a libbpf.a libelf.a libdw.a libiberty.a libcapstone.a libncursesw.a \
	libdeflate.a libz.a libzstd.a liblzma.a libbz2.a xxhash.h; do
	owner=$(owner_of $file)
	if [ -z "$owner" ]; then
		echo "notices.sh: no Debian package owns $file; add its licence to the notices yourself" >&2
		printf '\n==== %s: its licence is missing here\n' "$file"
		continue
	fi
	printf '\n==== %s, from %s\n\n' "$file" "${owner#* }"
	cat "${SYSROOT-}/usr/share/doc/${owner%% *}/copyright"
done

for licence in LGPL-2.1 LGPL-3 GPL-2 GPL-3; do
	if [ -f /usr/share/common-licenses/$licence ]; then
		printf '\n==== %s\n\n' $licence
		cat /usr/share/common-licenses/$licence
	fi
done
