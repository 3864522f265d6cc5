# Asks for a new battery, once an hour at most, for each sensor that is under 20%.
# The median of five readings rides out the dip while a radio sends.
name: battery
operators:
  charge: {type: source, subject: "sensors.{sensor}.battery"}
  steady: {type: aggregate, in: charge, fn: median, window: 5, step: 1}
  warn:   {type: trigger, in: steady, preset: battery, when: value < 20}
  out:    {type: sink, in: warn, subject: "maintenance.{sensor}.battery"}
qos: {priority: 2, delivery: at-least-once}
