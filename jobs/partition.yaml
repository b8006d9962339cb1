# yaml-language-server: $schema=../assets/job.schema.json
#
# One step, run once for each file, two files at a time. Each partition has its own record,
# checkpoint and skip limit, and a restart runs only those that didn't finish.
name: partition
description: Convert every region's orders to JSON Lines, a partition for each file

steps:
  - id: convert
    partition:
      files: ../assets/data/orders/*.csv
      threads: 2
    chunk:
      size: 50
      read:
        csv:
          path: ${{ partition.path }}
          types:
            order_id: int
            ordered_on: date
            qty: int
            price: decimal
      process:
        - throttle: 600 # only so that there is something to watch
        - set:
            region: partition.stem
            total: qty * price
      write:
        - jsonl:
            path: ../out/partition/${{ partition.stem }}.jsonl
      skip:
        limit: 5
      sums:
        revenue: total

  # The partitioned step adds up its partitions' counts and sums.
  - id: report
    env:
      ORDERS: ${{ steps.convert.write_count }}
      REVENUE: ${{ steps.convert.context.revenue }}
    run: echo "$ORDERS orders, worth $REVENUE"
