# Reports each pump that vibrates strongly above 100 Hz. Only the finding crosses the links, not the samples.
name: bearing
operators:
  samples:  {type: source, subject: "plant.{pump}.vibration"}
  spectrum: {type: spectrum, in: samples, sample-rate: 1024, preset: quick}
  rough:    {type: filter, in: spectrum, where: peak_hz > 100 && peak > 2}
  out:      {type: sink, in: rough, subject: "plant.{pump}.bearing", body: '{"hz": peak_hz, "amplitude": peak}'}
