name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    defaults:
      run:
        shell: bash
    steps:
      - name: Keep line endings as committed
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      - name: Install make
        if: runner.os == 'Windows'
        run: choco install make --no-progress
      - run: make test PYTHON=python

  container:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    env:
      MEMORY_DOMAIN: localhost
    steps:
      - uses: actions/checkout@v5
      - run: docker run --rm --interactive hadolint/hadolint:v2.12.0 < Dockerfile
      - run: docker compose build
      - name: The model is inside, and the user is not root
        run: |
          docker run --rm --network none mcp-memory-memory add "I keep bees"
          test "$(docker run --rm --entrypoint id mcp-memory-memory -u)" != 0
      - name: It serves through the proxy, with a key only
        run: |
          key=$(docker compose run --rm -T memory keys create workflow)
          docker compose up --detach --wait
          # For localhost, Caddy signs its own certificate.
          ask() { curl --silent --show-error --insecure --retry 5 --retry-all-errors "$@"; }
          ask --fail https://localhost/.well-known/oauth-authorization-server
          ask --fail --header "Authorization: Bearer $key" https://localhost/v1/ping/
          test "$(ask --output /dev/null --write-out '%{http_code}' https://localhost/v1/ping/)" = 401
      - if: failure()
        run: docker compose logs
