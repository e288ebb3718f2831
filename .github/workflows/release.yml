# Builds and checks the artifacts of a version tag, and attaches them to a draft release.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  release:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install the packaging tools
        run: |
          sudo apt-get update
          sudo apt-get install -y rpm
          rustup default "$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)"
          cargo install --locked cargo-cyclonedx@0.5.10
      - name: Build the artifacts
        run: packaging/build-artifacts artifacts
      - name: Check the artifacts
        run: |
          test -f "artifacts/oc-upi-${GITHUB_REF_NAME#v}-linux-x86_64.tar.gz"
          sudo packaging/test-artifacts artifacts
      - name: Create a draft release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes artifacts/*
