# yaml-language-server: $schema=../assets/job.schema.json
#
# A partner drops files in a folder. Each is loaded whole or not at all, and once, whatever it is called.
# Run it twice: the second time, the partner has sent everything again.
name: inbox
description: Load a partner's deliveries once each, and quarantine the bad ones

steps:
  # This stands for the partner.
  - id: deliver
    run: mkdir -p ../out/inbox/in && cp ../assets/data/partner/*.csv ../out/inbox/in

  - id: load
    partition:
      inbox:
        files: ../out/inbox/in/*.csv # or sftp://etl@partner.example.com/outgoing/*.csv
        settle: 0s # for a real partner, longer than an upload may pause: 60s
        done: ../out/inbox/archive
        bad: ../out/inbox/quarantine
        duplicate: ../out/inbox/repeated
    chunk:
      atomic: true
      read:
        csv:
          path: ${{ partition.path }}
          types:
            shipment: text
            shipped_on: date
            qty: int
      process:
        - validate:
            the quantity must be positive: qty > 0
        - set:
            delivery: partition.name
      write:
        - sql:
            db: ../out/inbox/shop.db
            table: shipments
            create: true
    on:
      REJECTED:
        end: QUARANTINED
