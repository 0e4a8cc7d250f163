#!/bin/sh
# Gets the programs for `make check-deploy` that are not on PATH, on Debian or Ubuntu. All but buildah go into DIR/bin,
# and no service is started.
set -eu
dir=$1
PATH=$PATH:$dir/bin
has() { command -v "$1" >/dev/null; }

if ! has kustomize || ! has docker-compose; then
	rm -rf "$dir"
	"${MAMBA_EXE:-micromamba}" create --yes --quiet --prefix "$dir" --override-channels --channel conda-forge \
		kustomize docker-compose
fi
if has buildah && has prometheus && has promtool; then
	exit
fi

sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
$sudo apt-get -qq update

# conda-forge's buildah lacks netavark, which it needs even to build.
has buildah || $sudo env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends buildah >/dev/null

# Unpacked, since installing it would start a server. Newer releases keep promtool in a package of its own.
if ! has prometheus || ! has promtool; then
	work=$(mktemp -d)
	trap 'rm -rf "$work"' EXIT
	cd "$work"
	for program in prometheus promtool; do
		if [ ! -e usr/bin/$program ]; then
			apt-get -qq download $program
			dpkg -x ${program}_*.deb .
		fi
	done
	mkdir -p "$dir/bin"
	cp usr/bin/prometheus usr/bin/promtool "$dir/bin/"
fi
