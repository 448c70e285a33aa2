#!/bin/sh
# Unpacks the distribution's builds of Tazza's libraries for another architecture into a folder.
# It needs no root, and leaves the system's packages and its list of architectures as they are.
set -eu
case ${1:-}:$# in
aarch64:2) architecture=arm64 ;;
x86_64:2) architecture=amd64 ;;
*)
    echo "usage: $0 aarch64|x86_64 FOLDER" >&2
    exit 2
    ;;
esac

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/lists/partial" "$work/root"
foreign() {
    "$@" -qq -o APT::Architecture=$architecture -o APT::Architectures=$architecture \
        -o Dir::State::Lists="$work/lists" -o Dir::State::Status=/dev/null \
        -o Dir::Cache="$work" -o APT::Sandbox::User="$(id -un)"
}

# One unreachable source fails the update, though the packages may come from another.
foreign apt-get update || true
# The package that holds libjpeg has another name in each distribution.
jpeg=$(foreign apt-cache pkgnames libjpeg | grep -x 'libjpeg[0-9]*-turbo[0-9]*-dev' || true)
(cd "$work" && foreign apt-get download libnanopb-dev libjsmn-dev libjansson-dev libpng-dev \
    zlib1g-dev libcmocka-dev libcmocka0 "${jpeg:-libjpeg-dev}") || {
    echo "apt's sources must serve $architecture packages; on Ubuntu, add its ports archive." >&2
    exit 1
}
for package in "$work"/*.deb; do dpkg-deb -x "$package" "$work/root"; done
mkdir -p "$(dirname "$2")"
rm -rf "$2"
mv "$work/root" "$2"
