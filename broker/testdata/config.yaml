# A field node at the Köln site.
name: field-7
listen: 127.0.0.1:4300
link-listen: "[::1]:7422"
peer:
  - relay-1.example:7422
  - relay-2.example:7422
link-cost: {relay-2: 10}
horizon: 16
probe: 60s
http: off
store: /var/lib/weir
group: safety
labels:
  site: Köln
  rack: 007
insecure: true
compress: off
topics:
  - subject: "plant.*.alarm"
    priority: 9
    maxlatency: 50ms
    delivery: exactly-once
    when-full: drop-oldest
    paths: 2
    quality: precision=0.9,completeness=1
    period: 1s
    bandwidth: 64KiB/s
    trace: 0.25
  - {subject: "plant.*.vibration", priority: 0, validity: 2s, supersede: true, time-field: ts, quality: 1 - noise}
limits:
  link-queue: 4MiB
  store: 2GiB
  durable-expiry: 30d
