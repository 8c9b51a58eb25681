# From wheelweld 0.2.0 (sha256 28a21aadeebf). `init --refresh` updates it unless you edit it.
# Builds and tests every push and pull request. Require the job "status" before merging.
# With the repository variable GPU_RUNNERS set to true, tests run on your GPU runners. Without
# it, as in a fork, their CPU part runs on GitHub's own.
name: ci

on:
  push:
    branches: [main, master]
  pull_request:
  workflow_dispatch:

permissions: {}

concurrency:
  group: ci-${{ github.event.pull_request.number || github.sha }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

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
      - &checkout
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0 # versions and changed packages come from the history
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
        run: >-
          wheelweld matrix --workflow pull-request --format json
          --runners "$RUNNERS" --changed-since "$BASE"
        env:
          RUNNERS: ${{ vars.GPU_RUNNERS == 'true' && 'gpu' || 'hosted' }}
          BASE: ${{ github.event.pull_request.base.sha }}

  build:
    name: build ${{ matrix.PLATFORM }} ${{ matrix.PY_VER }}
    needs: plan
    runs-on: ${{ matrix.RUNNER }}
    timeout-minutes: 120
    permissions:
      contents: read
    strategy:
      fail-fast: false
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
      - name: Cache the toolkits and build requirements
        uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: |
            ${{ runner.temp }}/wheelweld/v*/toolkits
            ${{ runner.temp }}/wheelweld/v*/wheels
          key: wheelweld-downloads-${{ matrix.PLATFORM }}-${{ matrix.PY_VER }}-${{ hashFiles('ci/versions.yml', '**/pyproject.toml') }}
          restore-keys: wheelweld-downloads-${{ matrix.PLATFORM }}-${{ matrix.PY_VER }}-
      # GitHub never writes a key twice, so each commit has its own, and starts from the latest.
      - name: Cache the compiled steps
        uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: ${{ runner.temp }}/wheelweld/v*/*/*/steps
          key: wheelweld-steps-${{ matrix.PLATFORM }}-${{ matrix.PY_VER }}-${{ github.sha }}
          restore-keys: wheelweld-steps-${{ matrix.PLATFORM }}-${{ matrix.PY_VER }}-
      - run: wheelweld release --platform "$PLATFORM" --python "$PY_VER" -o dist/part
        env:
          PLATFORM: ${{ matrix.PLATFORM }}
          PY_VER: ${{ matrix.PY_VER }}
          WHEELWELD_CACHE_DIR: ${{ runner.temp }}/wheelweld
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
    steps:
      - *checkout
      - *python
      - *install
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: part-*
          path: dist/parts
      - run: wheelweld release --join dist/parts --snapshot -o dist/wheels
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: wheels # nightly.yml looks for this name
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
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: wheels
          path: dist/wheels
      - run: wheelweld run "$ID" --wheels dist/wheels --packages "$PACKAGES" ${NO_GPU:+--no-gpu}
        timeout-minutes: 60 # less than the job's, which would cancel it
        env:
          ID: ${{ matrix.ID }}
          PACKAGES: ${{ matrix.PACKAGES }}
          NO_GPU: ${{ vars.GPU_RUNNERS != 'true' && 'yes' || '' }}
      - if: always()
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: results-${{ matrix.ID }}
          path: test-results
          overwrite: true

  status:
    name: status
    # GitHub counts a skipped job as passed, so this one always runs, and accepts success alone.
    if: always()
    needs: [plan, build, join, test]
    runs-on: ubuntu-latest
    timeout-minutes: 5
    steps:
      - name: Fail unless every job succeeded
        run: for result in $RESULTS; do test "$result" = success; done
        env:
          RESULTS: ${{ join(needs.*.result, ' ') }}
