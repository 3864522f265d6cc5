#!/bin/sh
# setup.sh DIR OWNER writes each site's creds and configuration to DIR/SITE, for the user OWNER.
# The authority and the creds are made once. The configuration is written anew each time.
set -eu
templates=$(dirname "$0") dir=$1 owner=$2
keys=$dir/authority/keys
umask 077

# site NAME GROUP PASSWORD
site() {
	mkdir -p "$dir/$1"
	[ -e "$keys/$1.creds" ] || weir keys issue "$keys" "$1" --group "$2"
	hash=$(printf '%s\n' "$3" | weir keys password)
	sed "s|PASSWORD-HASH|$hash|" "$templates/$1.yaml" >"$dir/$1/weir.yaml"
	cp "$keys/$1.creds" "$dir/$1/node.creds"
	chown -R "$owner" "$dir/$1"
}

[ -e "$keys/authority.key" ] || weir keys init "$keys"
site field plant "$FIELD_PASSWORD"
site relay carrier "$RELAY_PASSWORD"
site control plant "$CONTROL_PASSWORD"
