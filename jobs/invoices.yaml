# yaml-language-server: $schema=../assets/job.schema.json
#
# The child job of pipeline.yaml. It runs by itself too.
name: invoices
description: Draft an invoice line for each shipped order of a region

params:
  region:
    description: americas, apac or emea
    default: apac

steps:
  - id: price
    chunk:
      size: 100
      read:
        csv:
          path: ../assets/data/orders/${{ params.region }}.csv
          types:
            ordered_on: date
            qty: int
            price: decimal
      process:
        - filter: status = 'shipped'
        - set:
            net: qty * price
            tax: round(net * 0.19, 2)
            due_on: ordered_on + 30
        - select: [order_id, customer, net, tax, due_on]
      write:
        - csv:
            path: ../out/pipeline/draft-${{ params.region }}.csv
