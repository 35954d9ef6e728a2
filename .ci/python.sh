#!/usr/bin/env bash
# Lints all Python, and type-checks the tools outside tests. Run it from the repository's root.
set -euo pipefail

venv=${CI_CACHE:-$HOME/.cache/agents-ci}/lint
[[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
"$venv/bin/pip" install --quiet --disable-pip-version-check "ruff==0.17.8" "mypy==2.5.0"

"$venv/bin/ruff" check --no-cache .
"$venv/bin/ruff" format --no-cache --check .
# The peers that these tools import take minutes to install, so their types are not checked.
"$venv/bin/mypy" --strict --ignore-missing-imports --cache-dir "$venv/cache" benches/python scripts
