# yaml-language-server: $schema=../assets/job.schema.json
#
# Joins a bank statement with the ledger, and routes each reference to one of three files. An
# invoice may be paid or posted in parts, so both sides are first added up by reference. The
# example data differs, so `run` exits with 10.
name: reconcile
description: Match a bank statement against the ledger

exit_code_for:
  DIFFERENCES: 10

steps:
  - id: total_ledger
    chunk:
      read:
        csv:
          path: ../assets/data/ledger.csv
          types:
            amount: decimal(2)
      process:
        - group:
            by: [reference]
            set:
              amount: sum(amount)
      write:
        - csv:
            path: ../out/reconcile/ledger-totals.csv

  - id: match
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
      process:
        - group:
            by: [reference]
            set:
              bank: sum(amount)
        - join:
            kind: full
            read:
              csv:
                path: ../out/reconcile/ledger-totals.csv
                types:
                  amount: decimal(2)
            match:
              reference: reference
            take:
              ledger_reference: reference
              ledger: amount
        - set:
            reference: coalesce(reference, ledger_reference)
            difference: coalesce(bank, 0) - coalesce(ledger, 0)
        - drop: [ledger_reference]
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

tests:
  - name: the example data differs
    files:
      ../assets/data: ../assets/data
    expect:
      exit_status: DIFFERENCES
