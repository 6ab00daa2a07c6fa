#!/bin/sh
# plain_perl.sh FOLDER
#
# Builds Debian 13's source of Perl without threads, and installs it in FOLDER. Neither Debian nor
# conda-forge has such a build.
set -eu
folder=$1 work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial none
# shellcheck disable=SC2016 # apt expands it
mirror=$(apt-get indextargets --format '$(REPO_URI)' "Label: Debian" | sed -n 1p)
echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >list

apart() {
	apt-get -qq -o "Dir::State::lists=$work/lists" -o "Dir::Cache=$work" -o APT::Sandbox::User=root \
		-o "Dir::Etc::sourcelist=$work/list" -o "Dir::Etc::sourceparts=$work/none" "$@"
}

apart update --error-on=any
apart source --download-only perl
tar xf perl_*.orig.tar.xz
cd perl-5*/
{
	./Configure -des -Uusethreads -Doptimize=-O1 -Dprefix="$folder" -Dman1dir=none -Dman3dir=none \
		-Dnoextensions='Unicode/Collate XS/APItest' && make && make install.perl
} >log 2>&1 || { tail log >&2 && exit 1; }
