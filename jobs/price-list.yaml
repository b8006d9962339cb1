# yaml-language-server: $schema=../assets/job.schema.json
#
# A vendor's price list as it comes: Windows-1252, semicolons, decimal commas, a title above
# the header and a record count below the data. Only the encoding, the number format and the
# trailer have to be declared. The load is atomic, so a file that was cut short loads nothing.
name: price-list
description: Load a vendor's price list into the catalogue, and keep its rejects

params:
  file:
    type: path
    default: ../assets/data/vendor-prices.csv

steps:
  - id: load
    chunk:
      atomic: true
      read:
        csv:
          path: ${{ params.file }}
          encoding: windows-1252
          decimal: ","
          thousands: "."
          footer_lines: 1
          types:
            Preis: decimal(2)
            Gültig ab: date
      process:
        - rename:
            Artikel: article
            Bezeichnung: name
            Preis: price
            Gültig ab: valid_from
        - validate:
            the price must be positive: price > 0
        - lookup:
            read:
              csv:
                path: ../assets/data/product-groups.csv
            match:
              code: Gruppe
            take: [category]
        - drop: [Gruppe]
      write:
        - sql:
            db: ../out/price-list/catalogue.db
            table: prices
            create: true
            upsert: [article]
      skip:
        limit: 5
        rejects: ../out/price-list/rejects.csv
      # The trailer reads "Anzahl Sätze;12".
      verify:
        the file has as many records as its trailer says: >
          steps.load.read_count + steps.load.read_skip_count
          = CAST(split_part(steps.load.context.footer, ';', 2) AS int)

tests:
  - name: a list that was cut short loads nothing
    params:
      file: short.csv
    files:
      ../assets/data/product-groups.csv: ../assets/data/product-groups.csv
      short.csv:
        # The byte order mark overrides the job's encoding.
        text: "\uFEFFArtikel;Bezeichnung;Gruppe;Preis;Gültig ab\nA-1;Lager;ARM;1,50;01.03.2026\nAnzahl Sätze;2\n"
    expect:
      status: FAILED
      assert:
        - steps.load.exit_message LIKE '%as many records%'
      queries:
        - db: ../out/price-list/catalogue.db
          query: SELECT count(*) FROM prices
          rows: [[0]]
