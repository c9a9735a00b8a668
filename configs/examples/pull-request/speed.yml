name: speed
on: pull_request
permissions:
  contents: read

jobs:
  compare:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2  # the pull request as merged, and the branch that it goes into
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install autotune
        env:
          SOURCE: ${{ vars.AUTOTUNE_SOURCE }}
        run: pip install "$SOURCE"
      - name: Compare with the base branch
        shell: bash  # so that the step fails when autotune does, ahead of the pipe
        run: |
          autotune compare --base HEAD^1 bench.toml --fail-if-slower 5% --format md < /dev/null |
            tee -a "$GITHUB_STEP_SUMMARY"
