# For a repository with its contracts under contracts/, and check-contracts beside them.
name: contracts
on:
  pull_request:
    paths: [contracts/**]
  push:
    branches: [main]
    paths: [contracts/**]
env:
  SLUICE_URL: ${{ vars.SLUICE_URL }}
  # A key with the role `owner` for these contracts. A dry run needs the same rights as a registration.
  SLUICE_KEY: ${{ secrets.SLUICE_KEY }}
jobs:
  check:
    # A runner or an image that has `sluice` on its PATH.
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v4
      - run: contracts/check-contracts contracts
      - if: github.event_name == 'push'
        run: sluice push contracts
