# yaml-language-server: $schema=../assets/job.schema.json
#
# Ten items in chunks of three, then a decision on the step's counts.
#   input=clean     read 10, write 10, commit 4               SKIP_NOT_FOUND
#   input=damaged   read 9, write 9, commit 4, read skip 1    SKIP_FOUND
name: decision
description: Copy a stock count, and branch on whether a line was skipped

params:
  input:
    description: Which stock file to read, clean or damaged
    default: clean
    check: params.input IN ('clean', 'damaged')

steps:
  - id: copy
    chunk:
      size: 3
      read:
        csv:
          path: ../assets/data/stock-${{ params.input }}.csv
          types:
            on_hand: int
      write:
        - csv:
            path: ../out/decision/stock.csv
      skip:
        limit: 3

  - id: any_skips
    decision:
      cases:
        SKIP_FOUND: skip_count > 0
      otherwise: SKIP_NOT_FOUND
    on:
      SKIP_FOUND: warn
      SKIP_NOT_FOUND: accept

  - id: warn
    run: echo "The stock count is incomplete."
    next: end

  - id: accept
    run: echo "Every line was read."

x-test: &test
  files:
    ../assets/data: ../assets/data
  mock:
    warn: {}
    accept: {}

tests:
  - <<: *test
    name: a clean count is accepted
    expect:
      exit_status: SKIP_NOT_FOUND
  - <<: *test
    name: a damaged line leads to the warning
    params:
      input: damaged
    expect:
      exit_status: SKIP_FOUND
      assert:
        - steps.copy.write_count = 9
        - steps.warn.status = 'COMPLETED'
