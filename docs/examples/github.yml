# Save as .github/workflows/deploy.yml. Replace OWNER, and pin the action to a commit.
name: deploy
on:
  pull_request:
  push:
    branches: [main]

# The set's lock keeps runs apart. This also keeps an older commit from overtaking a newer one.
concurrency: deploy-${{ github.ref }}

permissions:
  contents: read

jobs:
  # Needs no cluster and no secret, so it also runs for pull requests from forks. The sandbox starts empty:
  # add a line to `path` for a folder with the CRDs and Namespaces that your cluster already has.
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: OWNER/applier@main
        with:
          mode: sandbox
          path: k8s/
          namespace: shop

  preview:
    if: github.event_name == 'pull_request' && !github.event.pull_request.head.repo.fork
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v4
      - uses: OWNER/applier@main
        with:
          path: k8s/
          applyset: configmaps/shop
          namespace: shop
          kubeconfig: ${{ secrets.KUBECONFIG }}
          comment: true

  apply:
    if: github.event_name == 'push'
    needs: check
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: OWNER/applier@main
        with:
          mode: apply
          path: k8s/
          applyset: configmaps/shop
          namespace: shop
          kubeconfig: ${{ secrets.KUBECONFIG }}
