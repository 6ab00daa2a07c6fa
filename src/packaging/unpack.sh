#!/bin/sh
# unpack.sh SUITE ARCHITECTURE FOLDER PACKAGE...
#
# Unpacks Debian's packages, with what they depend on, into a new FOLDER. Nothing is installed, and
# the mirrors are those that this machine's apt uses. Of a kernel, only its own parts are taken.
# FOLDER/owners has a line for each file: its name, its package, and that one's source and version.
# If INDICES names a folder, apt's indices are kept there for the next call.
set -eu
suite=$1 architecture=$2 folder=$3
shift 3

mirror() {
	# shellcheck disable=SC2016 # apt expands it
	apt-get indextargets --format '$(REPO_URI)' "Label: $1" | sed -n 1p
}

main=$(mirror Debian) security=$(mirror Debian-Security)
if [ -z "$main" ]; then
	echo "apt knows no Debian mirror; on Debian, run apt-get update" >&2
	exit 1
fi
mkdir -p "$(dirname "$folder")"
work=$(realpath "$(mktemp -d "$folder.XXXXXX")")
trap 'rm -rf "$work"' EXIT
index=$(realpath -m "${INDICES:-$work}/$suite-$architecture")
mkdir -p "$index/lists/partial" "$work/archives/partial" "$index/none" "$work/root/usr/lib"
exec 9>"$index/lock"
flock 9
ln -s usr/lib "$work/root/lib"
source="deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]"
sources="$source $main $suite main"
case $suite in
*-backports) ;;
*) [ -z "$security" ] || sources="$sources
$source $security $suite-security main" ;;
esac
# apt builds its cache again if either file has been touched.
if [ "$sources" != "$(cat "$index/sources.list" 2>/dev/null)" ]; then
	echo "$sources" >"$index/sources.list"
	: >"$index/status"
fi

apart() {
	tool=$1
	shift
	"$tool" -q -o "Dir::State::lists=$index/lists" -o "Dir::State::status=$index/status" \
		-o "Dir::Cache=$index" -o "Dir::Cache::archives=$work/archives" -o Dir::Cache::pkgcache=cache.bin \
		-o "Dir::Etc::sourcelist=$index/sources.list" -o "Dir::Etc::sourceparts=$index/none" \
		-o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture" \
		-o Acquire::Languages=none -o Acquire::Check-Valid-Until=false -o Acquire::Retries=3 \
		-o Acquire::GzipIndexes=false -o Dir::Cache::srcpkgcache= \
		-o APT::Sandbox::User=root -o Debug::NoLocking=true "$@"
}

# The metapackage itself is empty, and mirrors drop it first.
kernel_parts() {
	apart apt-cache depends "$1" | sed -En 's/^ *(Pre)?Depends: (linux-(image|binary|modules)-.*)/\2/p' |
		while read -r part; do
			echo "$part"
			kernel_parts "$part"
		done
}

apart apt-get update --error-on=any >/dev/null
# shellcheck disable=SC2046 # package names have no spaces
case $1 in
linux-image-*) (cd "$work/archives" && apart apt-get download $(kernel_parts "$1" | sort -u)) ;;
*) apart apt-get install --yes --download-only --no-install-recommends "$@" ;;
esac >/dev/null
flock -u 9
for archive in "$work"/archives/*.deb; do
	# shellcheck disable=SC2016 # the fields are dpkg's
	owner=$(dpkg-deb --show --showformat '${Package} ${source:Package} ${source:Version}' "$archive")
	dpkg-deb --fsys-tarfile "$archive" | tar -xv --keep-directory-symlink -C "$work/root" |
		sed "s|.*/||; /./!d; s|\$| $owner|" >>"$work/root/owners"
done
# A link to an absolute path would lead out of the folder.
find "$work/root" -type l -lname '/*' | while read -r link; do
	ln -sfnr "$work/root$(readlink "$link")" "$link"
done
mv -T "$work/root" "$folder"
