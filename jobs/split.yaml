# yaml-language-server: $schema=../assets/job.schema.json
#
# Three flows run side by side, and a decision looks at all three. The EMEA file has four bad
# rows, so the job takes the `warn` branch and completes with the exit status SKIP_FOUND.
name: split
description: Price three regions' orders in parallel, and warn if any were rejected

# The parts that the flows share. Keys that start with x- only hold anchors.
x-types: &order
  order_id: int
  ordered_on: date
  qty: int
  price: decimal
x-checks: &checks
  validate:
    the quantity must be positive: qty > 0
x-pricing: &pricing
  set:
    total: qty * price

steps:
  - id: regions
    split:
      flow1:
        - id: flow1-step1
          run: wc -l ../assets/data/orders/americas.csv && mkdir -p ../out/split
        - id: flow1-step2
          chunk:
            size: 25
            read:
              csv:
                path: ../assets/data/orders/americas.csv
                types: *order
            process:
              - throttle: 600 # only so that there is something to watch
              - filter: status != 'cancelled'
              - *checks
              - *pricing
            write:
              - csv:
                  path: ../out/split/americas.csv
            skip:
              limit: 10
              rejects: ../out/split/americas-rejects.csv
            sums:
              revenue: total

      flow2:
        - id: flow2-step1
          run: wc -l ../assets/data/orders/emea.csv && mkdir -p ../out/split
        - id: flow2-step2
          chunk:
            size: 25
            read:
              csv:
                path: ../assets/data/orders/emea.csv
                types: *order
            process:
              - throttle: 300
              - filter: status != 'cancelled'
              - *checks
              - *pricing
            write:
              - csv:
                  path: ../out/split/emea.csv
            skip:
              limit: 10
              rejects: ../out/split/emea-rejects.csv
            sums:
              revenue: total

      flow3:
        - id: flow3-step1
          run: wc -l ../assets/data/orders/apac.csv && mkdir -p ../out/split
        - id: flow3-step2
          chunk:
            size: 25
            read:
              csv:
                path: ../assets/data/orders/apac.csv
                types: *order
            process:
              - throttle: 200
              - filter: status != 'cancelled'
              - *checks
              - *pricing
            write:
              - csv:
                  path: ../out/split/apac.csv
            skip:
              limit: 10
              rejects: ../out/split/apac-rejects.csv
            sums:
              revenue: total

  # After a split, skip_count is the total over the last step of each flow.
  - id: any_skips
    decision:
      cases:
        SKIP_FOUND: skip_count > 0
      otherwise: SKIP_NOT_FOUND
    on:
      SKIP_FOUND: warn
      SKIP_NOT_FOUND: end

  - id: warn
    run: |
      echo "Some orders were rejected:"
      tail -q -n +2 ../out/split/*-rejects.csv
