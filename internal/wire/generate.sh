#!/usr/bin/env bash
# Writes this package's *.pb.go from schemas/*.proto. Needs protoc.
set -euo pipefail
cd "$(dirname "$0")"
bin=$(mktemp -d)
trap 'rm -rf "$bin"' EXIT
for plugin in google.golang.org/protobuf:cmd/protoc-gen-go github.com/planetscale/vtprotobuf:cmd/protoc-gen-go-vtproto; do
	module=${plugin%:*}
	GOBIN=$bin go install "$module/${plugin#*:}@$(go list -m -f '{{.Version}}' "$module")"
done
PATH=$bin:$PATH protoc -I ../../schemas \
	--go_out=. --go_opt=paths=source_relative \
	--go-vtproto_out=. --go-vtproto_opt=paths=source_relative,features=marshal+unmarshal+size \
	../../schemas/*.proto
