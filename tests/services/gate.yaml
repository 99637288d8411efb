command: audit
schedule: "0 3 * * *"
shellFlags: |
  --where "month = $(date -u -d 2013-06-30 +%-m)"
  --report "$REPORTS/$(date -u -d yesterday +%F).html"
config:
  input: examples/flights.parquet
  audit: {label: late, prediction: p_late, by: [carrier, origin], tolerance: 5%, gate: true}
