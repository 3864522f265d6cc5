#!/usr/bin/env bash
# Builds a release from the working tree: for each target an archive with a static program, for each Linux target a
# Debian package, and SHA256SUMS. It needs Go, git, GNU tar and coreutils, zip for Windows, and dpkg-deb for Linux.
set -euo pipefail

all_targets=(linux/amd64 linux/arm64 linux/armv7 darwin/amd64 darwin/arm64 windows/amd64)

refuse() {
	echo "release.sh: $1" >&2
	echo "usage: release.sh VERSION DIR [TARGET]...   (by default: ${all_targets[*]})" >&2
	exit 2
}

need() { command -v "$1" >/dev/null || refuse "$1 is needed for $2; install it"; }

check_arguments() {
	[[ $version =~ ^[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.]+)?$ ]] || refuse "the version is \"$version\"; give one like 1.2.0 or 1.2.0-rc.1"
	[ ! -e "$out" ] || { [ -d "$out" ] && [ -z "$(ls -A "$out")" ]; } || refuse "$out is not an empty directory; name a new one"
	need go "every target"
	local target
	for target in "${targets[@]}"; do
		[[ $target != *" "* && " ${all_targets[*]} " == *" $target "* ]] || refuse "there is no target \"$target\""
		case $target in
		linux/*) need dpkg-deb "$target" ;;
		windows/*) need zip "$target" ;;
		esac
	done
}

# build OS ARCH FILE
build() {
	CGO_ENABLED=0 GOOS=$1 GOARCH=${2%v7} GOARM=7 go build -trimpath -ldflags "-s -w -X main.version=v$version" -o "$3" ./cmd/weir
}

# add_manual DIR leaves out what git does not track, such as keys from trying an example.
add_manual() { git ls-files -z README.md docs examples | xargs -0 cp --parents -t "$1"; }

# archive OS DIR
archive() {
	local name=${2##*/}
	cp LICENSE "$2"
	add_manual "$2"
	find "$2" -exec touch -d "@$SOURCE_DATE_EPOCH" {} +
	if [ "$1" = windows ]; then
		(cd "$work" && find "$name" | sort | zip -qX "$out/$name.zip" -@)
	else
		tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner -c "$name" | gzip -n >"$out/$name.tar.gz"
	fi
}

# completion SHELL FILE asks a program that runs on this machine.
completion() {
	[ -x "$work/weir" ] || build "$(go env GOHOSTOS)" "$(go env GOHOSTARCH)" "$work/weir"
	mkdir -p "${2%/*}"
	"$work/weir" completion "$1" >"$2"
}

# package ARCH PROGRAM
package() {
	local arch=${1/armv7/armhf} root=$work/debian-$1
	# To dpkg, only a tilde puts 1.2.0-rc.1 before 1.2.0.
	local number=${version/-/\~}
	install -D "$2" "$root/usr/bin/weir"
	install -D -m 644 deployments/systemd/weir.service "$root/lib/systemd/system/weir.service"
	install -D -m 644 deployments/systemd/weir.yaml "$root/etc/weir/weir.yaml"
	install -D -m 644 LICENSE "$root/usr/share/doc/weir/copyright"
	add_manual "$root/usr/share/doc/weir"
	completion bash "$root/usr/share/bash-completion/completions/weir"
	completion zsh "$root/usr/share/zsh/vendor-completions/_weir"
	completion fish "$root/usr/share/fish/vendor_completions.d/weir.fish"

	local control
	control=$(<deployments/debian/control)
	control=${control/@VERSION@/"$number"}
	control=${control/@ARCHITECTURE@/"$arch"}
	control=${control/@MAINTAINER@/"$maintainer"}
	control=${control/@KIB@/"$(du -sk --apparent-size "$root" | cut -f1)"}
	install -D -t "$root/DEBIAN" deployments/debian/{postinst,prerm,postrm}
	echo "$control" >"$root/DEBIAN/control"
	echo /etc/weir/weir.yaml >"$root/DEBIAN/conffiles"
	(cd "$root" && find lib usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)
	# Older releases of dpkg cannot read zstd, which some newer ones would choose.
	dpkg-deb --root-owner-group -Zgzip --build "$root" "$out/weir_${number}_$arch.deb" >/dev/null
}

[ $# -ge 2 ] || refuse "the version or the directory is missing"
version=${1#v} out=$2
shift 2
targets=("$@")
[ $# -gt 0 ] || targets=("${all_targets[@]}")
check_arguments

umask 022
mkdir -p "$out"
out=$(realpath "$out")
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# With the commit's time on every file, one commit and one Go give the same checksums again.
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}
maintainer=${MAINTAINER:-$(git log -1 --format='%cn <%ce>')}
export SOURCE_DATE_EPOCH LC_ALL=C TZ=UTC

for target in "${targets[@]}"; do
	echo "building $target" >&2
	os=${target%/*} arch=${target#*/}
	dir=$work/weir_${version}_${os}_$arch
	build "$os" "$arch" "$dir/"
	archive "$os" "$dir"
	[ "$os" != linux ] || package "$arch" "$dir/weir"
done
cd "$out"
sha256sum weir_* | tee SHA256SUMS
