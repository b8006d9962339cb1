# yaml-language-server: $schema=../assets/job.schema.json
#
# A flow groups steps. The decision after it sees the flow's last step.
# Try threshold=0 for the other branch.
name: flow
description: List the products that are running low, and reorder if there are any

params:
  threshold:
    description: Reorder what has fewer than this many on hand
    type: int
    default: 150

steps:
  - id: check_stock
    flow:
      - id: await_count
        wait_for: ../assets/data/stock-clean.csv
        timeout: 10s
      - id: find_low
        chunk:
          read:
            csv:
              path: ../assets/data/stock-clean.csv
              types:
                on_hand: int
          process:
            - filter: on_hand < params.threshold
            - set:
                to_order: params.threshold - on_hand
          write:
            - csv:
                path: ../out/flow/low-stock.csv

  - id: anything_low
    decision:
      cases:
        REORDER: write_count > 0
      otherwise: IN_STOCK
    on:
      REORDER: reorder
      IN_STOCK: end

  - id: reorder
    run: cat ../out/flow/low-stock.csv

tests:
  - name: nothing is reordered while all is in stock
    files:
      ../assets/data/stock-clean.csv:
        text: |
          sku,on_hand
          BRG-6200,150
    expect:
      exit_status: IN_STOCK
