# Once a tank is 70% full, forecasts when it will reach 95%, and stops its pump
# if that is less than ten minutes away.
name: tank-forecast
operators:
  level:    {type: source, subject: "plant.{tank}.level"}
  trend:    {type: regression, in: level, window: 5m, start: 70, alarm: 95}
  forecast: {type: sink, in: trend, subject: "plant.{tank}.forecast", qos: {supersede: true}}
  stop:     {type: trigger, in: trend, when: remaining != null && remaining < 600, command: stop-pump, every: 1m, qos: {priority: 8}}
  pump:     {type: sink, in: stop, subject: "plant.{tank}.pump", with: level, qos: {priority: 8, validity: 30s}}
