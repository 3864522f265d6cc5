name: leak
operators:
  level:        {type: source, subject: "plant.{tank}.level"}
  pressure:     {type: source, subject: "plant.{tank}.pressure"}
  low-level:    {type: filter, in: level, where: value < 20}
  low-pressure: {type: filter, in: pressure, where: value < 1.5}
  both:         {type: join, in: [low-level, low-pressure], within: 2s}
  close:        {type: trigger, in: both, command: close-valve, every: 30s}
  out:          {type: sink, in: close, subject: "plant.{tank}.valve", with: level}
qos: {priority: 9, delivery: exactly-once, validity: 10s}
