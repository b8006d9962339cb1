# yaml-language-server: $schema=../assets/job.schema.json
#
# Pays the open bills: those in dollars by a NACHA file, and those in euros by a SEPA credit transfer
# (pain.001). Each file has a batch for each day of payment. The banks and accounts are made up.
name: payments
description: Write a NACHA file and a pain.001 for the open bills

params:
  company:
    default: Example Works
  company_id:
    description: The ten characters by which the ACH network knows the company
    default: "1000000000"
  routing:
    description: The routing number of the company's bank
    default: "995260188"
  iban:
    description: The account from which euros are paid
    default: DE63000000001590830166

steps:
  - id: pay
    chunk:
      read:
        csv:
          path: ../assets/data/payables.csv
          types:
            amount: decimal(2)
            pay_on: date
      process:
        - validate:
            the amount must be positive: amount > 0
            dollars need a routing number and an account: >-
              currency != 'USD' OR (regexp_like(routing, '^[0-9]{9}$') AND account != '')
            euros need an IBAN: currency != 'EUR' OR iban != ''
        - sort: [pay_on, invoice]
      write:
        # In double quotes, a \ at the end of a line joins it to the next. Each template is one record.
        - when: currency = 'USD'
          text:
            path: ../out/payments/payments.ach
            encoding: ascii
            line_ending: crlf
            line_length: 94
            block: {lines: 10, fill: "9"}
            header: "101 ${{ params.routing }}${{ fixed(params.company_id, 10) }}\
              ${{ to_char(current_timestamp, '%y%m%d%H%M') }}A094101\
              ${{ fixed('EXAMPLE BANK', 23) }}${{ fixed(upper(params.company), 23) }}${{ fixed('', 8) }}"
            groups:
              - by: [pay_on]
                header: "5220${{ fixed(upper(params.company), 16) }}${{ fixed('', 20) }}\
                  ${{ fixed(params.company_id, 10) }}CCD${{ fixed('PAYABLES', 16) }}\
                  ${{ to_char(pay_on, '%y%m%d') }}   1\
                  ${{ substr(params.routing, 1, 8) }}${{ zeros(group_number(), 7) }}"
                footer: "8220${{ zeros(count(*), 6) }}\
                  ${{ zeros(sum(substr(routing, 1, 8)::int) % 10000000000, 10) }}\
                  ${{ zeros(0, 12) }}${{ zeros(sum(amount) * 100, 12) }}\
                  ${{ fixed(params.company_id, 10) }}${{ fixed('', 25) }}\
                  ${{ substr(params.routing, 1, 8) }}${{ zeros(group_number(), 7) }}"
            # A name may be cut, so it takes rpad. An account or an amount may not.
            item: "622${{ routing }}${{ fixed(account, 17) }}${{ zeros(amount * 100, 10) }}\
              ${{ fixed(invoice, 15) }}${{ rpad(upper(unaccent(supplier)), 22) }}  0\
              ${{ substr(params.routing, 1, 8) }}${{ zeros(item_number(), 7) }}"
            footer: "9${{ zeros(count(distinct pay_on), 6) }}\
              ${{ zeros(ceil((count(*) + 2 * count(distinct pay_on) + 2) / 10), 6) }}${{ zeros(count(*), 8) }}\
              ${{ zeros(sum(substr(routing, 1, 8)::int) % 10000000000, 10) }}\
              ${{ zeros(0, 12) }}${{ zeros(sum(amount) * 100, 12) }}${{ fixed('', 39) }}"

        - when: currency = 'EUR'
          xml:
            path: ../out/payments/pain.001.xml
            omit_empty: true
            header: |
              <?xml version="1.0" encoding="UTF-8"?>
              <Document xmlns="urn:iso:std:iso:20022:tech:xsd:pain.001.001.09">
                <CstmrCdtTrfInitn>
                  <GrpHdr>
                    <MsgId>RUN-${{ job.instance_id }}</MsgId>
                    <CreDtTm>${{ to_char(current_timestamp, '%Y-%m-%dT%H:%M:%S') }}</CreDtTm>
                    <NbOfTxs>${{ count(*) }}</NbOfTxs>
                    <CtrlSum>${{ sum(amount) }}</CtrlSum>
                    <InitgPty><Nm>${{ params.company }}</Nm></InitgPty>
                  </GrpHdr>
            groups:
              - by: [pay_on]
                header: |
                  <PmtInf>
                    <PmtInfId>RUN-${{ job.instance_id }}-${{ group_number() }}</PmtInfId>
                    <PmtMtd>TRF</PmtMtd>
                    <NbOfTxs>${{ count(*) }}</NbOfTxs>
                    <CtrlSum>${{ sum(amount) }}</CtrlSum>
                    <PmtTpInf><SvcLvl><Cd>SEPA</Cd></SvcLvl></PmtTpInf>
                    <ReqdExctnDt><Dt>${{ pay_on }}</Dt></ReqdExctnDt>
                    <Dbtr><Nm>${{ params.company }}</Nm></Dbtr>
                    <DbtrAcct><Id><IBAN>${{ params.iban }}</IBAN></Id></DbtrAcct>
                    <DbtrAgt><FinInstnId><Othr><Id>NOTPROVIDED</Id></Othr></FinInstnId></DbtrAgt>
                    <ChrgBr>SLEV</ChrgBr>
                footer: </PmtInf>
            item: |
              <CdtTrfTxInf>
                <PmtId><EndToEndId>${{ invoice }}</EndToEndId></PmtId>
                <Amt><InstdAmt Ccy="EUR">${{ amount }}</InstdAmt></Amt>
                <Cdtr><Nm>${{ supplier }}</Nm></Cdtr>
                <CdtrAcct><Id><IBAN>${{ iban }}</IBAN></Id></CdtrAcct>
                <RmtInf><Ustrd>${{ reference }}</Ustrd></RmtInf>
              </CdtTrfTxInf>
            footer: |2
                </CstmrCdtTrfInitn>
              </Document>
      sums:
        dollars: CASE WHEN currency = 'USD' THEN amount END
        euros: CASE WHEN currency = 'EUR' THEN amount END
      verify:
        a bank takes no file without payments: steps.pay.context.dollars > 0 AND steps.pay.context.euros > 0
