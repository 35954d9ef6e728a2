#!/usr/bin/env bash
# Clippy, the rules on dependencies, and the API reference. Run it from the repository's root.
set -euo pipefail

libraries=(agent-core agent-context agent-models agent-tools agent-memory agent-a2a agent-host)

echo "== clippy, on everything"
cargo clippy --locked --quiet --workspace --all-targets --all-features -- -D warnings

echo "== each crate alone: default features, none, all"
for crate in "${libraries[@]}"; do
    for features in "" --no-default-features --all-features; do
        cargo clippy --locked --quiet -p "$crate" ${features:+"$features"} -- -D warnings
    done
done

echo "== the trimmer stays light, and no library changes its host"
trimmer_needs=$(cargo tree --locked -p agent-context -e normal --prefix none)
if grep -E '^(tokio|reqwest|hyper|rustls|jsonschema|rusqlite) ' <<<"$trimmer_needs"; then
    exit 1
fi
json_features=$(cargo tree --locked "${libraries[@]/#/--package=}" --all-features -e normal --prefix none --format '{p} {f}')
if grep -E '^serde_json .*(preserve_order|arbitrary_precision)' <<<"$json_features"; then
    exit 1
fi

echo "== no unit test is in a crate that runs none"
for crate in "${libraries[@]}"; do
    if grep -q '^test = false' "$crate/Cargo.toml" && grep -rE '^\s*#\[(cfg\(test\)|(tokio::)?test\b)' "$crate/src"; then
        exit 1
    fi
done

echo "== docs"
RUSTDOCFLAGS="-D warnings" cargo doc --locked --quiet --workspace --no-deps --all-features
