#!/usr/bin/env bash
# Installs what `cargo package` gives, from outside the checkout, and runs an example with it.
set -euo pipefail
cd "$(dirname "$0")/.."
target=${CARGO_TARGET_DIR:-$PWD/target}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cargo package --locked --no-verify --allow-dirty --target-dir "$scratch/packaged"
tar -xzf "$scratch"/packaged/package/batch-tui-*.crate -C "$scratch"
cd "$scratch"
# A debug build in the shared target folder: this checks the package's contents, not the optimiser.
cargo install --locked --debug --path batch-tui-*/ --root installed --target-dir "$target"

export BATCH_TUI_DB=$scratch/repository.db
installed/bin/batch-tui init demo
installed/bin/batch-tui demo/jobs/split.yaml
installed/bin/batch-tui show 1 --json | grep '^  "exit_status": "SKIP_FOUND"'
