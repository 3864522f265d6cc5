package gateway

import "time"

var StreamParameters = streamParameters

func init() { keepAlive = 200 * time.Millisecond }
