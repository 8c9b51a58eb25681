# wheelweld's own lint, docs and tests. The other workflows here are those that `wheelweld init` writes.
name: tool

on:
  push:
    branches: [main]
  pull_request:

permissions: {}

concurrency:
  group: tool-${{ github.event.pull_request.number || github.sha }}
  cancel-in-progress: true

jobs:
  nox:
    name: ${{ matrix.session }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        session: [lint, docs, tests]
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - name: Install actionlint
        if: matrix.session == 'lint'
        run: |
          go install github.com/rhysd/actionlint/cmd/actionlint@v1.7.12
          echo "$(go env GOPATH)/bin" >> "$GITHUB_PATH"
      - run: python noxfile.py -s "$SESSION"
        env:
          SESSION: ${{ matrix.session }}
      - name: The generated tables are current
        if: matrix.session == 'docs'
        run: git diff --exit-code
