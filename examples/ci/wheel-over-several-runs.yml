# A GitHub Actions workflow for a checkout in which `tfbackend init --vendor` has been committed.
# Each run builds until shortly before the six-hour limit, saves what it has, and starts the next if it must.
name: wheel
on:
  workflow_dispatch:
    inputs:
      runs:
        description: The most runs in all, so that a cache that is lost each time cannot keep them going
        default: "6"
concurrency: wheel
permissions:
  contents: read
  actions: write # To start the next run.

jobs:
  wheel:
    runs-on: ubuntu-24.04
    timeout-minutes: 360
    env:
      TFBUILD_STATE_DIR: /mnt/tfbackend
      TFBUILD_DISK_CACHE_SIZE: 25GB
      TFBUILD_TIME_LIMIT: 5h20m
      # The finished actions, the records of how far they came, Bazel, and what it has downloaded.
      CARRIED: |
        /mnt/tfbackend/v1/disk-cache
        /mnt/tfbackend/v1/builds
        /mnt/tfbackend/v1/bazel
        /mnt/tfbackend/v1/downloads
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Use the larger disk
        run: sudo install -d -o "$USER" "$TFBUILD_STATE_DIR"
      - uses: actions/cache/restore@v4
        with:
          path: ${{ env.CARRIED }}
          key: bazel-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: bazel-
      - run: pip install ./third_party/tfbackend
      - name: Build until the time limit
        id: build
        run: |
          status=0
          tfbackend build || status=$?
          echo "status=$status" >> "$GITHUB_OUTPUT"
          [ "$status" = 0 ] || [ "$status" = 75 ]
      - uses: actions/cache/save@v4
        if: always()
        with:
          path: ${{ env.CARRIED }}
          key: bazel-${{ github.run_id }}-${{ github.run_attempt }}
      - name: Go on in another run
        if: steps.build.outputs.status == '75'
        run: |
          [ "$RUNS" -gt 1 ] || { echo "No run is left. Start the workflow again to go on."; exit 1; }
          gh workflow run wheel --ref "$GITHUB_REF_NAME" --field runs=$((RUNS - 1))
        env:
          RUNS: ${{ inputs.runs }}
          GH_TOKEN: ${{ github.token }}
      - uses: actions/upload-artifact@v4
        if: steps.build.outputs.status == '0'
        with:
          name: wheel
          path: dist/*.whl
