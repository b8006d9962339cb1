# yaml-language-server: $schema=../assets/job.schema.json
#
# A child job drafts the invoices, and the job then stops for approval. Look at
# out/pipeline/draft-apac.csv, and restart the job to approve: it goes on at `publish`.
# Try region=emea, whose bad rows fail the child and call the listener.
name: pipeline
description: Draft invoices in a child job, stop for approval, then publish

params:
  region:
    description: americas, apac or emea
    default: apac
    check: params.region IN ('americas', 'apac', 'emea')

listeners:
  on_failure: |
    mkdir -p ../out/pipeline
    echo "$BATCH_JOB #$BATCH_EXECUTION_ID: $BATCH_MESSAGE" >> ../out/pipeline/alerts.log

steps:
  - id: draft
    job:
      file: invoices.yaml
      params:
        region: ${{ params.region }}
    on:
      COMPLETED:
        stop: AWAITING_APPROVAL
        restart: publish
    next: fail

  - id: publish
    env:
      REGION: ${{ params.region }}
    run: cp "../out/pipeline/draft-$REGION.csv" "../out/pipeline/invoices-$REGION.csv"

tests:
  - name: nothing is published before approval
    files:
      ../assets/data/orders: ../assets/data/orders
    expect:
      status: STOPPED
      exit_status: AWAITING_APPROVAL
