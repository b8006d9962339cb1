# yaml-language-server: $schema=../assets/job.schema.json
#
# Prices each usage event at the tariff of its day, and adds the events up to invoice lines and
# those to invoices. The price of compute changes on 16 March, so it can take two lines.
name: billing
description: Turn a month's usage into invoice lines and a summary

params:
  month:
    description: Any day of the month to bill
    type: date
    default: 2026-03-01

steps:
  - id: lines
    chunk:
      read:
        csv:
          path: ../assets/data/usage.csv
          types:
            day: date
            qty: decimal
      process:
        # The meter corrects an event by sending it again.
        - distinct:
            by: [event]
            keep: last
        - filter: to_char(day, '%Y-%m') = to_char(params.month, '%Y-%m')
        - lookup:
            read:
              csv:
                path: ../assets/data/tariffs.csv
                types:
                  valid_from: date
                  valid_to: date
                  price: decimal
            match:
              product: product
            between:
              value: day
              from: valid_from
              to: valid_to
            take: [price]
        - group:
            by: [customer, product, price]
            set:
              first_day: min(day)
              last_day: max(day)
              qty: sum(qty)
              net: round(qty * price, 2)
      write:
        - csv:
            path: ../out/billing/lines-${{ to_char(params.month, '%Y-%m') }}.csv
      verify:
        the month has usage: steps.lines.write_count > 0

  - id: summary
    chunk:
      read:
        csv:
          path: ../out/billing/lines-${{ to_char(params.month, '%Y-%m') }}.csv
          types:
            net: decimal(2)
      process:
        - group:
            by: [customer]
            set:
              lines: count(*)
              net: sum(net)
              tax: round(net * 0.19, 2)
              total: net + tax
        - sort: [total desc]
      write:
        - csv:
            path: ../out/billing/summary-${{ to_char(params.month, '%Y-%m') }}.csv
      sums:
        billed: total

tests:
  - name: a corrected event counts once, at the tariff of its day
    files:
      ../assets/data/tariffs.csv:
        text: |
          product,valid_from,valid_to,price
          compute,2026-01-01,2026-03-15,2.00
          compute,2026-03-16,,3.00
      ../assets/data/usage.csv:
        text: |
          event,customer,product,day,qty
          1,C1,compute,2026-03-15,9
          2,C1,compute,2026-03-16,10
          1,C1,compute,2026-03-15,5
          3,C1,compute,2026-04-01,7
    expect:
      files:
        ../out/billing/summary-2026-03.csv:
          text: |
            customer,lines,net,tax,total
            C1,2,40.00,7.60,47.60
