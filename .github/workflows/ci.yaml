name: CI

on:
  pull_request:
  push:
    branches: [main]
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install the oldest Rust that is supported
        run: rustup default "$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)"
      - uses: mamba-org/setup-micromamba@v2
      - uses: Swatinem/rust-cache@v2
      - run: .ci/run

  # The tests need Linux. This shows that the other released platforms still compile.
  lint:
    strategy:
      matrix:
        runner: [ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install the Rust that is tested
        run: rustup default "$(sed -n 's/^rust-version = "\(.*\)".*/\1/p' Cargo.toml)"
      - run: rustup component add clippy
      - uses: Swatinem/rust-cache@v2
      - run: cargo clippy --locked --bin muster -- -D warnings
