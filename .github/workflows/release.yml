# For a tag such as v1.2.3, builds the archives and the controller's image, and publishes them.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  archive:
    strategy:
      matrix:
        # The oldest Ubuntu on offer, so that the binary runs with an older C library.
        runner: [ubuntu-22.04, ubuntu-22.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: scripts/release dist
      - name: Install it, and make a cluster in the sandbox
        run: |
          KEELCTL_PREFIX="$RUNNER_TEMP/prefix" scripts/install dist/*.tar.gz
          test "$("$RUNNER_TEMP/prefix/bin/keelctl" --version)" = "keelctl ${GITHUB_REF_NAME#v}"
          "$RUNNER_TEMP/prefix/bin/keelctl" apply -f examples/cluster.yaml --sandbox --yes
      - uses: actions/upload-artifact@v4
        with:
          name: archive-${{ matrix.runner }}
          path: dist/*

  image:
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, architecture: amd64}
          - {runner: ubuntu-24.04-arm, architecture: arm64}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - env:
          ARCHITECTURE: ${{ matrix.architecture }}
        run: |
          docker build -f deploy/Dockerfile -t "keelctl:$ARCHITECTURE" .
          docker run --rm "keelctl:$ARCHITECTURE" --print-crd >/dev/null
          docker save "keelctl:$ARCHITECTURE" | gzip >"keelctl-controller-${GITHUB_REF_NAME#v}-$ARCHITECTURE.tar.gz"
      - uses: actions/upload-artifact@v4
        with:
          name: image-${{ matrix.architecture }}
          path: keelctl-controller-*.tar.gz

  publish:
    needs: [archive, image]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sed "s|^released=.*|released=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME/keelctl-${GITHUB_REF_NAME#v}|" \
            scripts/install >dist/install.sh
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes "See CHANGELOG.md." dist/*
