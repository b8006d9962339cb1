# yaml-language-server: $schema=../../assets/job.schema.json
#
# Every `use` names a component of custom.rs, so only that program can run this job.
name: billing
description: Bill two meters; the second one's gateway hangs up once

params:
  out:
    type: path
    default: ../../out/billing

steps:
  - id: wake
    use:
      name: wake
      with:
        gateways: 3

  - id: bill
    partition:
      use:
        name: meters
        with:
          count: 2
    chunk:
      size: 5
      read:
        use:
          name: readings
          with:
            meter: ${{ partition.number }}
      process:
        - use:
            name: tariff
            with:
              cents: 32
      write:
        - use:
            name: bill
            with:
              path: ${{ params.out }}/${{ partition.name }}.txt
      sums:
        cost: cost

  - id: budget
    decision:
      use:
        name: budget
        with:
          limit: 40
