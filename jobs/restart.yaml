# yaml-language-server: $schema=../assets/job.schema.json
#
# The first execution of each instance fails at order 100380. Press r in the console, or run
# `batch-tui restart restart`: `prepare` is kept, and `export` goes on after its 350th item.
name: restart
description: Fails part-way on purpose; restart it to finish from the checkpoint

steps:
  # A completed step doesn't run again, so this remembers the first execution.
  - id: prepare
    set:
      first_execution: job.execution_id
    promote:
      - first_execution

  - id: export
    chunk:
      size: 50
      read:
        csv:
          path: ../assets/data/orders/americas.csv
          types:
            order_id: int
            qty: int
            price: decimal
      process:
        - throttle: 300
        - validate:
            a staged fault, which a restart gets past: order_id != 100380 OR job.execution_id != context.first_execution
        - set:
            total: qty * price
      write:
        - csv:
            path: ../out/restart/orders.csv
      sums:
        revenue: total

  # Counts and sums cover every execution of the step.
  - id: verify
    assert: steps.export.write_count = 600
