# yaml-language-server: $schema=../assets/job.schema.json
#
# Exports only the orders that are new since the last completed run. Run it several times:
# each run writes the next 25 orders to a file of its own.
name: export
description: Export new orders, from the watermark that the last run left

# `batch-tui scheduler` or `due` runs it every quarter of an hour. `run` works as for any job.
schedule:
  cron: "*/15 * * * *"
  # Each export starts where the one before ended, so none may overtake one that has failed.
  in_order: true
  restart:
    limit: 3
    after: 1m
  deadline: 10m

steps:
  # Stands in for the application that takes orders.
  - id: take_orders
    sql:
      db: ../out/export/shop.db
      script: |
        CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, sku TEXT, qty INTEGER);
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 25)
        INSERT INTO orders (sku, qty) SELECT 'BRG-' || (6200 + i % 6), 1 + i * 7 % 12 FROM n;

  # The upper bound is fixed first, so a restart exports the same rows however many arrive.
  - id: window
    sql:
      db: ../out/export/shop.db
      script: SELECT :since AS since, max(id) AS watermark FROM orders WHERE id > :since
      bind:
        since: coalesce(previous.context.watermark, 0)
    promote: [since, watermark]

  - id: anything_new
    decision:
      cases:
        NO_DATA: context.watermark IS NULL
      otherwise: EXPORTED
    on:
      NO_DATA: end
      EXPORTED: extract

  - id: extract
    chunk:
      read:
        sql:
          db: ../out/export/shop.db
          query: SELECT id, sku, qty FROM orders WHERE id > :since AND id <= :watermark
          bind:
            since: context.since
            watermark: context.watermark
          key: id
      write:
        - csv:
            path: ../out/export/orders-${{ context.since + 1 }}-${{ context.watermark }}.csv

tests:
  - name: the first run exports every order
    mock:
      take_orders: {}
    files:
      ../out/export/shop.db:
        sql: |
          CREATE TABLE orders (id INTEGER PRIMARY KEY, sku TEXT, qty INTEGER);
          INSERT INTO orders VALUES (1, 'BRG-6200', 4), (2, 'BRG-6201', 1);
    expect:
      files:
        ../out/export/orders-1-2.csv:
          text: |
            id,sku,qty
            1,BRG-6200,4
            2,BRG-6201,1
