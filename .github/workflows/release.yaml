# docs/releasing.md says what this needs, and what it publishes.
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
  REGISTRY: ${{ vars.REGISTRY }}

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: The tag is the chart's version, which the tests compare with the package's
        run: |
          version=$(yq .version deploy/chart/Chart.yaml)
          [[ $GITHUB_REF_NAME == "v$version" ]] || { echo "::error::The version is $version, so tag v$version."; exit 1; }
          [[ $REGISTRY == */* ]] || { echo "::error::Set the repository's variable REGISTRY to HOST/OWNER."; exit 1; }

  test:
    needs: check
    uses: ./.github/workflows/test.yaml

  build:
    needs: test
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    permissions:
      contents: read
      packages: write
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build the image, and try both programs in it
        run: |
          docker build --file deploy/Dockerfile --tag tutti \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.version=${GITHUB_REF_NAME#v}" .
          docker run --rm tutti --version
          docker run --rm --entrypoint /usr/bin/tutti-sim tutti example
      - name: Pack the image's programs
        run: |
          folder=tutti-${GITHUB_REF_NAME#v}-linux-$ARCH
          container=$(docker create tutti)
          docker cp "$container:/usr/bin" "$folder"
          docker cp "$container:/usr/share/licenses/tutti" "$folder/licenses"
          tar -czf "$folder.tar.gz" "$folder"
      - uses: actions/upload-artifact@v4
        with:
          name: programs-${{ matrix.arch }}
          path: tutti-*.tar.gz
          if-no-files-found: error
      - name: Push the image of this architecture
        env:
          USERNAME: ${{ vars.REGISTRY_USERNAME || github.actor }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          docker login "${REGISTRY%%/*}" --username "$USERNAME" --password-stdin <<<"$PASSWORD"
          docker tag tutti "$REGISTRY/tutti:${GITHUB_REF_NAME#v}-$ARCH"
          docker push "$REGISTRY/tutti:${GITHUB_REF_NAME#v}-$ARCH"

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          pattern: programs-*
          merge-multiple: true
          path: dist
      - name: Push the image for both architectures, and the chart that names it
        env:
          USERNAME: ${{ vars.REGISTRY_USERNAME || github.actor }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          version=${GITHUB_REF_NAME#v}
          docker login "${REGISTRY%%/*}" --username "$USERNAME" --password-stdin <<<"$PASSWORD"
          docker buildx imagetools create --tag "$REGISTRY/tutti:$version" "$REGISTRY/tutti:$version"-{amd64,arm64}
          sed -i "s|^  repository: tutti$|  repository: $REGISTRY/tutti|" deploy/chart/values.yaml
          cp LICENSE deploy/chart
          helm package deploy/chart --destination dist
          helm registry login "${REGISTRY%%/*}" --username "$USERNAME" --password-stdin <<<"$PASSWORD"
          helm push "dist/tutti-$version.tgz" "oci://$REGISTRY/charts"
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          (cd dist && sha256sum -- tutti-* >SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --title "Tutti ${GITHUB_REF_NAME#v}" \
            --notes "See the [changelog]($GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/CHANGELOG.md) for the upgrade steps."
