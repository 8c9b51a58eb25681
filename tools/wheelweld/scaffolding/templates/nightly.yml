# Tests the wheels of the last green ci run on the default branch. It builds nothing, so a
# failure here comes from a new release of PyTorch, the bindings or another dependency.
# A job that fails names that release, and the run ends with one table of what broke.
name: nightly

on:
  schedule:
    - cron: "23 3 * * *"
  workflow_dispatch:

permissions: {}

concurrency:
  group: nightly-${{ github.ref }}

defaults:
  run:
    shell: bash

jobs:
  plan:
    name: plan
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      actions: read # to list earlier runs and their artifacts
      contents: read
    outputs:
      run: ${{ steps.good.outputs.run }}
      commit: ${{ steps.good.outputs.commit }}
      earlier: ${{ steps.earlier.outputs.runs }}
      tests: ${{ steps.tests.outputs.matrix }}
    steps:
      - name: Find the last good wheels
        id: good
        # Pushes alone count: a pull request from a fork may come from a branch of the same name.
        run: >-
          gh run list --workflow ci.yml --branch "$GITHUB_REF_NAME" --event push --status success
          --limit 1 --json databaseId,headSha
          --jq '(.[0] // error("no push to this branch has passed ci yet"))
          | "run=\(.databaseId)", "commit=\(.headSha)"'
          >> "$GITHUB_OUTPUT"
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
      - name: Find each job's latest results
        id: earlier
        # Those of a failed job hold its last good ones. A fork's pull request could add a trigger.
        run: |
          runs=$(
            gh run list --workflow nightly.yml --branch "$GITHUB_REF_NAME" --status completed \
              --limit 14 --json databaseId,event \
              --jq '.[] | select(.event == "schedule" or .event == "workflow_dispatch").databaseId' |
            while read -r run; do
              gh api --paginate "repos/$GH_REPO/actions/runs/$run/artifacts?per_page=100" \
                --jq '.artifacts[] | select(.expired | not) | "\(.name) \(.workflow_run.id)"'
            done |
            awk '!seen[$1]++ { printf "%s %s,", $1, $2 }'
          )
          echo "runs=$runs" >> "$GITHUB_OUTPUT"
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ steps.good.outputs.commit }} # the tests that go with those wheels
          persist-credentials: false
      - &python
        uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.13"
      - &install
        run: python -m pip install -r ci/wheelweld-requirements.txt
      - id: tests
        run: wheelweld matrix --workflow nightly --format json --runners "$RUNNERS"
        env:
          RUNNERS: &runners ${{ vars.GPU_RUNNERS == 'true' && 'gpu' || 'hosted' }}

  test:
    name: test ${{ matrix.ID }}
    needs: plan
    runs-on: ${{ matrix.RUNNER }}
    timeout-minutes: 105
    permissions:
      actions: read # to download other runs' wheels and results
      contents: read
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.tests) }}
    steps:
      - &checkout
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ needs.plan.outputs.commit }}
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          # The last one runs wheelweld.
          python-version: |
            ${{ matrix.PY_VER }}
            3.13
          allow-prereleases: true
      - *install
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: wheels
          path: dist/wheels
          run-id: ${{ needs.plan.outputs.run }}
          github-token: ${{ github.token }}
      - id: earlier
        run: >-
          awk -v RS=, -v name="results-$ID" '$1 == name { print "run=" $2 }'
          <<< "$RUNS" >> "$GITHUB_OUTPUT"
        env:
          ID: ${{ matrix.ID }}
          RUNS: ${{ needs.plan.outputs.earlier }}
      - if: steps.earlier.outputs.run
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: results-${{ matrix.ID }}
          path: dist/earlier
          run-id: ${{ steps.earlier.outputs.run }}
          github-token: ${{ github.token }}
      - run: >-
          wheelweld run "$ID" --wheels dist/wheels ${NO_GPU:+--no-gpu}
          ${EARLIER:+--blame dist/earlier}
        timeout-minutes: 90 # less than the job's, which would cancel it
        env:
          ID: ${{ matrix.ID }}
          EARLIER: ${{ steps.earlier.outputs.run }}
          NO_GPU: ${{ vars.GPU_RUNNERS != 'true' && 'yes' || '' }}
      - if: always()
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: results-${{ matrix.ID }}
          path: test-results
          overwrite: true # for a rerun

  summary:
    name: summary
    needs: [plan, test]
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: read
    steps:
      - *checkout
      - *python
      - *install
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: results-*
          merge-multiple: true
          path: test-results
      - run: wheelweld summary test-results --workflow nightly --runners "$RUNNERS"
        env:
          RUNNERS: *runners
