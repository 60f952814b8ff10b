# The hook runs the `sluice` that is installed already, since building one from this repository takes many minutes.
- id: sluice-lint
  name: sluice lint
  description: Lists every problem of the contracts and pipelines that changed.
  entry: sluice lint
  language: system
  files: (^|/)contracts/.*\.(ya?ml|json)$
