# yaml-language-server: $schema=../assets/job.schema.json
#
# One bank statement in two forms: fixed-width records of four kinds, and ISO 20022's camt.053.
# Each step turns its form into the same rows.
name: statement
description: Read a bank statement from a multi-record file and from camt.053

steps:
  - id: from_records
    chunk:
      read:
        fixed_width:
          path: ../assets/data/statement-records.txt
          records:
            header:
              starts_with: H
              as: context
              columns: {statement: 2-14, made_on: 15-22}
              types:
                made_on: date(%Y%m%d)
            account:
              starts_with: A
              as: carry
              columns: {iban: 2-23, currency: 24-26}
            entry:
              starts_with: D
              columns: {booked_on: 2-9, reference: 10-21, amount: 22-33, party: 34-68}
              types:
                booked_on: date(%Y%m%d)
                amount: implied(2)
            trailer:
              starts_with: T
              as: context
              columns: {count: 2-7, total: 8-21}
              types:
                count: int
                total: implied(2)
      process:
        - drop: [record]
      write:
        - csv:
            path: ../out/statement/from-records.csv
      sums:
        total: amount
      verify:
        the trailer counts the entries: steps.from_records.context.trailer_count = steps.from_records.read_count
        the trailer adds up the entries: steps.from_records.context.trailer_total = steps.from_records.context.total

  - id: from_camt
    chunk:
      read:
        xml:
          path: ../assets/data/statement-camt053.xml
          items: Stmt/Ntry
          columns:
            iban: ../Acct/Id/IBAN
            currency: Amt/@Ccy
            booked_on: BookgDt/Dt
            reference: NtryDtls/TxDtls/Refs/EndToEndId
            amount: Amt
            direction: CdtDbtInd
            payer: NtryDtls/TxDtls/RltdPties/Dbtr/Nm
            payee: NtryDtls/TxDtls/RltdPties/Cdtr/Nm
          types:
            booked_on: date
            amount: decimal(2)
      process:
        - validate:
            an entry is a credit or a debit: direction IN ('CRDT', 'DBIT')
        - set:
            amount: CASE WHEN direction = 'DBIT' THEN -amount ELSE amount END
            party: CASE WHEN direction = 'DBIT' THEN payee ELSE payer END
        - drop: [direction, payer, payee]
      write:
        - csv:
            path: ../out/statement/from-camt.csv
