# A tag such as v0.1.0 publishes the image and both charts to the repository owner's GitHub packages, and the
# binaries as a GitHub release. Each comes with a signed statement of the run that built it.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  ARCHITECTURES: amd64,arm64

jobs:
  test:
    uses: ./.github/workflows/ci.yaml

  build:
    needs: test
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, system: linux, architecture: amd64}
          - {runner: ubuntu-24.04-arm, system: linux, architecture: arm64}
          - {runner: macos-15-intel, system: macos, architecture: amd64}
          - {runner: macos-15, system: macos, architecture: arm64}
          - {runner: windows-2025, system: windows, architecture: amd64}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    permissions:
      contents: read
      packages: write
    env:
      SYSTEM: ${{ matrix.system }}
      ARCHITECTURE: ${{ matrix.architecture }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install the Rust that is tested
        run: rustup default "$(sed -n 's/^rust-version = "\(.*\)".*/\1/p' Cargo.toml)"
      - name: Build the image, and take its static binary
        if: matrix.system == 'linux'
        env:
          TOKEN: ${{ secrets.GITHUB_TOKEN }}
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/muster:${GITHUB_REF_NAME#v}-$ARCHITECTURE
          deploy/build-image "$image"
          docker run --rm "$image" --version
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker push "$image"
      - if: matrix.system != 'linux'
        run: cargo build --locked --profile dist --bin muster
      - name: Pack it
        run: |
          name=muster-$GITHUB_REF_NAME-$SYSTEM-$ARCHITECTURE
          target/dist/muster --version
          mkdir packed && cp LICENSE target/dist && cd target/dist
          if [[ $SYSTEM == windows ]]; then
            7z a "../../packed/$name.zip" muster.exe LICENSE
          else
            tar -czf "../../packed/$name.tar.gz" muster LICENSE
          fi
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.system }}-${{ matrix.architecture }}
          path: packed

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      attestations: write
      contents: write
      id-token: write
      packages: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install the Rust that is tested
        run: rustup default "$(sed -n 's/^rust-version = "\(.*\)".*/\1/p' Cargo.toml)"
      - name: Build each crate by itself
        run: cargo package --workspace --locked --exclude example-game --exclude muster-bench --exclude muster-rig
      - uses: actions/download-artifact@v5
        with:
          path: packed
          merge-multiple: true
      - name: List the dependencies as an SBOM
        uses: anchore/sbom-action@v0
        with:
          path: ""
          file: Cargo.lock
          format: spdx-json
          output-file: packed/muster.spdx.json
          upload-artifact: false
          upload-release-assets: false
      - name: Push the image's index and the charts
        id: pushed
        env:
          TOKEN: ${{ secrets.GITHUB_TOKEN }}
        run: |
          registry=ghcr.io/${GITHUB_REPOSITORY_OWNER,,} version=${GITHUB_REF_NAME#v}
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          deploy/publish "$registry" "$version"
          echo "registry=$registry" >>"$GITHUB_OUTPUT"
          for name in muster charts/muster-agent charts/muster-gateway; do
            digest=$(docker buildx imagetools inspect --raw "$registry/$name:$version" | sha256sum)
            echo "${name#*/}=sha256:${digest%% *}" >>"$GITHUB_OUTPUT"
          done
      - uses: actions/attest-build-provenance@v3
        with:
          subject-name: ${{ steps.pushed.outputs.registry }}/muster
          subject-digest: ${{ steps.pushed.outputs.muster }}
          push-to-registry: true
      - uses: actions/attest-build-provenance@v3
        with:
          subject-name: ${{ steps.pushed.outputs.registry }}/charts/muster-agent
          subject-digest: ${{ steps.pushed.outputs.muster-agent }}
          push-to-registry: true
      - uses: actions/attest-build-provenance@v3
        with:
          subject-name: ${{ steps.pushed.outputs.registry }}/charts/muster-gateway
          subject-digest: ${{ steps.pushed.outputs.muster-gateway }}
          push-to-registry: true
      - uses: actions/attest-sbom@v3
        with:
          subject-name: ${{ steps.pushed.outputs.registry }}/muster
          subject-digest: ${{ steps.pushed.outputs.muster }}
          sbom-path: packed/muster.spdx.json
          push-to-registry: true
      - name: Write the checksums
        working-directory: packed
        run: sha256sum muster* >SHA256SUMS
      - uses: actions/attest-build-provenance@v3
        with:
          subject-checksums: packed/SHA256SUMS
      - name: Make the release
        env:
          GH_TOKEN: ${{ secrets.GITHUB_TOKEN }}
        run: gh release create "$GITHUB_REF_NAME" packed/* --verify-tag --notes "CHANGELOG.md has the changes and the upgrade steps."
