# For a repository with its contracts under contracts/, and check-contracts beside them.
name: contracts
on:
  pull_request:
    paths: [contracts/**]
jobs:
  check:
    # A runner or an image that has `sluice` on its PATH.
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - run: contracts/check-contracts contracts "origin/$GITHUB_BASE_REF"
