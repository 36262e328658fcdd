# Save as .gitlab-ci.yml. Set KUBECONFIG as a CI/CD variable of type File, and APPLIER_REPOSITORY
# to the URL of applier's git repository.
default:
  image: python:3.13
  before_script:
    - pip install "kube-applier[sandbox] @ git+$APPLIER_REPOSITORY"

variables:
  APPLIER_FILENAME: k8s/
  APPLIER_NAMESPACE: shop
  APPLIER_APPLYSET: configmaps/shop
  APPLIER_PRUNE: "true"

# The sandbox starts empty: with -f, also give it the CRDs and Namespaces that your cluster already has.
check:
  stage: test
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script: applier apply --sandbox

preview:
  stage: test
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script: applier apply --dry-run -o markdown > preview.md
  artifacts:
    when: always
    expose_as: preview
    paths: [preview.md]

apply:
  stage: deploy
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  resource_group: shop # set this group's process_mode to oldest_first, to keep the order of commits
  script: applier apply --wait
