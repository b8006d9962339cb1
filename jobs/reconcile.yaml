# yaml-language-server: $schema=../assets/job.schema.json
#
# Stages a bank statement and the ledger side by side, matches them in SQL, and routes each
# reference to one of three files. The example data differs, so `run` exits with 10.
name: reconcile
description: Match a bank statement against the ledger

exit_code_for:
  DIFFERENCES: 10

steps:
  - id: clear
    sql:
      db: ../out/reconcile/staging.db
      script: |
        DROP TABLE IF EXISTS bank;
        DROP TABLE IF EXISTS ledger;

  - id: stage
    split:
      bank:
        - id: stage_bank
          chunk:
            read:
              fixed_width:
                path: ../assets/data/bank-statement.txt
                skip_lines: 1
                columns:
                  booked_on: 1-8
                  reference: 9-20
                  amount: 21-32
                  narrative: 34-73
                types:
                  booked_on: date(%Y%m%d)
                  amount: decimal(2)
            write:
              - sql:
                  db: ../out/reconcile/staging.db
                  table: bank
                  create: true
      ledger:
        - id: stage_ledger
          chunk:
            read:
              csv:
                path: ../assets/data/ledger.csv
                types:
                  posted_on: date
                  amount: decimal(2)
            write:
              - sql:
                  db: ../out/reconcile/staging.db
                  table: ledger
                  create: true

  - id: match
    chunk:
      read:
        sql:
          db: ../out/reconcile/staging.db
          # SQLite's own sum() adds floats; decimal_sum() is exact.
          query: |
            SELECT reference, decimal_sum(bank) AS bank, decimal_sum(ledger) AS ledger
            FROM (SELECT reference, amount AS bank, NULL AS ledger FROM bank
                  UNION ALL
                  SELECT reference, NULL, amount FROM ledger)
            GROUP BY reference
          key: reference
          types:
            bank: decimal(2)
            ledger: decimal(2)
      process:
        - set:
            difference: coalesce(bank, 0) - coalesce(ledger, 0)
      write:
        - when: bank = ledger
          csv:
            path: ../out/reconcile/matched.csv
        - when: bank != ledger
          csv:
            path: ../out/reconcile/different.csv
        - when: bank IS NULL OR ledger IS NULL
          csv:
            path: ../out/reconcile/unmatched.csv
      sums:
        open_items: CASE WHEN bank = ledger THEN 0 ELSE 1 END
        difference: difference

  - id: balanced
    decision:
      cases:
        DIFFERENCES: steps.match.context.open_items > 0
      otherwise: BALANCED
