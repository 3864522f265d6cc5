# A station. It dials out, and takes no link.
creds: node.creds
listen: 0.0.0.0:4222
peer: relay:7422
topics:
  - {subject: "plant.*.alarm", priority: 9, delivery: at-least-once, confidentiality: plant, trace: 1}
  - {subject: "plant.>", max-priority: 4, confidentiality: plant, trace: 0.01}
users:
  - name: plc
    password: PASSWORD-HASH
    publish: {allow: [plant.>], deny: [plant.*.valve]}
    subscribe: [plant.*.valve]
