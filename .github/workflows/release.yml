# From wheelweld 0.2.0 (sha256 e37f8909da02). `init --refresh` updates it unless you edit it.
# Builds, verifies and tests a release. It is a dry run unless it is started on a tag with
# "publish" ticked. On PyPI, add this file and the environment "pypi" as a trusted publisher.
name: release

on:
  workflow_dispatch:
    inputs:
      publish:
        description: Publish to PyPI (start the run on a tag)
        type: boolean
        default: false
      without-gpu:
        description: Publish even though no test runs on a GPU (GPU_RUNNERS is not true)
        type: boolean
        default: false

permissions: {}

concurrency:
  group: release-${{ github.ref }}

defaults:
  run:
    shell: bash

env:
  TAG: ${{ github.ref_type == 'tag' && github.ref_name || '' }}

jobs:
  plan:
    name: plan
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: read
    outputs:
      builds: ${{ steps.builds.outputs.matrix }}
      tests: ${{ steps.tests.outputs.matrix }}
    steps:
      - name: Refuse to publish a branch
        if: inputs.publish && github.ref_type != 'tag'
        run: echo "::error::To publish, start the run on a tag." && exit 1
      - name: Refuse to publish what no GPU has tested
        if: inputs.publish && vars.GPU_RUNNERS != 'true' && !inputs.without-gpu
        run: echo "::error::To publish, set GPU_RUNNERS to true, or tick without-gpu." && exit 1
      - &checkout
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0 # versions may come from the history
          persist-credentials: false
      - &python
        uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.13"
      - &install
        run: python -m pip install -r ci/wheelweld-requirements.txt
      - run: wheelweld init --check
      - id: builds
        run: wheelweld release --plan
      - id: tests
        run: wheelweld matrix --workflow release --format json --runners "$RUNNERS" --tag "$TAG"
        env:
          RUNNERS: ${{ vars.GPU_RUNNERS == 'true' && 'gpu' || 'hosted' }}

  # No cache is restored here: what is published must not depend on what another run stored.
  build:
    name: build ${{ matrix.PLATFORM }} ${{ matrix.PY_VER }}
    needs: plan
    runs-on: ${{ matrix.RUNNER }}
    timeout-minutes: 120
    permissions:
      contents: read
    strategy:
      matrix: ${{ fromJSON(needs.plan.outputs.builds) }}
    steps:
      - *checkout
      - &pythons
        uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          # The last one runs wheelweld.
          python-version: |
            ${{ matrix.PY_VER }}
            3.13
          allow-prereleases: true
      - *install
      - run: wheelweld release --platform "$PLATFORM" --python "$PY_VER" --tag "$TAG" -o dist/part
        env:
          PLATFORM: ${{ matrix.PLATFORM }}
          PY_VER: ${{ matrix.PY_VER }}
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: part-${{ matrix.PLATFORM }}-${{ matrix.PY_VER }}
          path: dist/part
          if-no-files-found: error
          overwrite: true # for a rerun
          retention-days: 3

  join:
    name: join and check
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
    outputs:
      # A name can be given to another artifact, and an id cannot.
      artifact: ${{ steps.upload.outputs.artifact-id }}
    steps:
      - *checkout
      - *python
      - *install
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: part-*
          path: dist/parts
      - run: wheelweld release --join dist/parts --tag "$TAG" -o dist/wheels
      - id: upload
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: wheels
          path: dist/wheels
          if-no-files-found: error
          overwrite: true

  test:
    name: test ${{ matrix.ID }}
    needs: [plan, join]
    runs-on: ${{ matrix.RUNNER }}
    timeout-minutes: 75
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.tests) }}
    steps:
      - *checkout
      - *pythons
      - *install
      - &wheels
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          artifact-ids: ${{ needs.join.outputs.artifact }}
          path: dist/wheels
      - run: wheelweld run "$ID" --wheels dist/wheels ${NO_GPU:+--no-gpu}
        timeout-minutes: 60 # less than the job's, which would cancel it
        env:
          ID: ${{ matrix.ID }}
          NO_GPU: ${{ vars.GPU_RUNNERS != 'true' && 'yes' || '' }}
      - if: always()
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: results-${{ matrix.ID }}
          path: test-results
          overwrite: true

  # This job can publish, so it installs nothing, and of the repository it has only one script.
  # If it stops half way, run it again.
  publish:
    name: publish
    if: inputs.publish
    needs: [join, test]
    runs-on: ubuntu-latest
    timeout-minutes: 30
    environment: pypi
    permissions:
      contents: read
      id-token: write # for trusted publishing and attestations
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          sparse-checkout: /ci/resume_upload.py
          sparse-checkout-cone-mode: false
          persist-credentials: false
      - *python
      - *wheels
      - name: Verify the files, and take those that PyPI does not have yet
        run: python ci/resume_upload.py dist/wheels dist/upload
      - if: hashFiles('dist/upload/*') != ''
        uses: pypa/gh-action-pypi-publish@dc37677b2e1c63e2034f94d8a5b11f265b73ba33 # v1.14.2
        with:
          packages-dir: dist/upload
          attestations: true
