#!/bin/sh
# Builds an archive for each platform, and SHA256SUMS. VERSION, PLATFORMS and DIST change what is built, and where.
set -eu
version=${VERSION:-$(git describe --tags --always --dirty 2>/dev/null || echo dev)}
version=$(printf %s "$version" | tr -c 'A-Za-z0-9.+_-' -) # a tag may have a slash
dist=${DIST:-dist}

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$dist"
rm -f "$dist"/webhooks_*.tar.gz

for platform in ${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64}; do
	os=${platform%/*} arch=${platform#*/}
	name=webhooks_${version}_${os}_$arch
	mkdir "$stage/$name"
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch \
		go build -trimpath -ldflags "-s -w -X main.version=$version" -o "$stage/$name/webhooks" ./cmd/webhooks
	find LICENSE ./*.md docs configs/production.env deployments/prometheus/alerts.yml deployments/grafana \
		deployments/rabbitmq -type f ! -name '.*' 2>/dev/null | tar -cf - -T - | tar -xf - -C "$stage/$name"
	tar -czf "$dist/$name.tar.gz" -C "$stage" "$name"
	echo "$dist/$name.tar.gz"
done

cd "$dist"
shasum -a 256 webhooks_*.tar.gz >SHA256SUMS 2>/dev/null || sha256sum webhooks_*.tar.gz >SHA256SUMS
