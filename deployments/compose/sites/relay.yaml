# A carrier's node. It is not in the group plant, so it passes the plant's events on sealed.
creds: node.creds
link-listen: 0.0.0.0:7422
users:
  # With no subjects, it can only look at the node, as with `weir status`.
  - {name: carrier, password: PASSWORD-HASH}
