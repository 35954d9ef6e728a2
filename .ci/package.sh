#!/usr/bin/env bash
# Gets the crates as users do, and runs an agent with each: `cargo install --git`, a git dependency, and the
# output of `cargo package`. It also follows the tutorial. Run it from the repository's root.
#
# All three share the workspace's target folder, lock file, features and dev profile, so that
# third-party crates are compiled at most once.
set -euo pipefail

cargo=${CARGO:-cargo}
crates=(agent-a2a agent-context agent-core agent-host agent-memory agent-models agent-tools)
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target} CARGO_INCREMENTAL=0
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export AGENTS_HOME=$work/home

fail() {
    echo "package.sh: $1" >&2
    exit 1
}

answers() {
    local answer
    answer=$("$@")
    [[ $answer == *2027-01-05* ]] || fail "$1 answered: $answer"
}

# Builds and runs an application outside the checkout. Standard input ends its manifest.
application() {
    local folder=$work/$1
    mkdir -p "$folder/src"
    cp Cargo.lock "$folder"
    cat - <(printf '[profile.dev.package."*"]\ndebug = false\n') >"$folder/rest"
    cat - "$folder/rest" >"$folder/Cargo.toml" <<END
[package]
name = "$1"
edition = "2024"

[dependencies]
tokio = { version = "1", features = ["macros", "rt"] }
END
    cat >"$folder/src/main.rs" <<'END'
use agent_host::Project;
use agent_host::agent_core::{BoxError, Caller, Subagent};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let support = Project::load("../shop")?.start("support").await?;
    println!("{}", support.run(Caller::new("acme", "ana"), "Where is my order?").await?.text());
    Ok(())
}
END
    (cd "$folder" && answers "$cargo" run --quiet)
    # Others own some of these names in the public registry.
    if grep -A2 '^name = "agent-' "$folder/Cargo.lock" | grep -q '^source = "registry'; then
        fail "$1 took one of our crates' names from the registry"
    fi
}

echo "== a repository of the work tree as it stands"
mkdir "$work/source"
git ls-files -z --cached --others --exclude-standard |
    tar --null --ignore-failed-read --files-from - --create | tar --extract --directory "$work/source"
cd "$work/source"
git init --quiet
git add --all
git -c user.name=check -c user.email=check@example.invalid -c commit.gpgsign=false commit --quiet --message snapshot

echo "== cargo install --git"
# Cargo takes a git checkout's files for unchanged, and would reuse our crates from an earlier run.
# A wrapper's path is part of their hash, so one at a new path makes it compile them.
ln -s "$(command -v env)" "$work/env"
RUSTC_WORKSPACE_WRAPPER=$work/env \
    "$cargo" install --quiet --debug --locked --git "file://$PWD" --root "$work/installed" agent-host
"$work/installed/bin/agents" init "$work/shop" >/dev/null 2>&1
answers "$work/installed/bin/agents" run support "Where is my order?" --project "$work/shop"

echo "== a git dependency"
application from-git <<END
agent-host = { git = "file://$PWD" }
END

echo "== the tutorial: each program prints what the page shows"
# In that application's folder and beside its agent-host, so that no library is compiled again.
(
    cd "$work/from-git"
    sed -i '/^tokio = /d' Cargo.toml
    awk '
        /^```/ && file { file = ""; next }
        /^```toml/ { file = "dependencies"; getline; next }
        /^```rust/ { file = "step-" ++step ".rs"; next }
        /^```text/ { file = "step-" step ".txt"; next }
        file { print >file }
    ' ../source/docs/tutorial.md
    sed -i "s|path = \".*\"|git = \"file://$work/source\"|" dependencies
    sed -i '/^\[dependencies\]/r dependencies' Cargo.toml
    for program in step-*.rs; do
        cp "$program" src/main.rs
        if grep -q 'tokio::test' "$program"; then
            "$cargo" test --quiet -- --format pretty | grep -F ' ... '
        else
            "$cargo" run --quiet
        fi | diff "${program%.rs}.txt" - || fail "$program of the tutorial did not print what the page shows"
    done
)

echo "== cargo package"
# The application below builds every package, which is all that verifying them would do.
"$cargo" package --quiet --workspace --exclude benches --exclude examples --no-verify --target-dir "$work/packed"
for crate in "${crates[@]}"; do
    mkdir -p "$work/crates/$crate"
    tar --extract --gzip --strip-components 1 --directory "$work/crates/$crate" --file "$work/packed/package/$crate"-[0-9]*.crate
done
application from-packages <<END
agent-host = "*"

[patch.crates-io]
$(for crate in "${crates[@]}"; do echo "$crate = { path = \"../crates/$crate\" }"; done)
END
echo "== all work"
