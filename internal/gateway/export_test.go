package gateway

import "time"

var StreamParameters = streamParameters

// No test waits long for a keep-alive, or is cut off for being slow.
func init() { keepAlive, stallWait, lastWordsWait = 200*time.Millisecond, time.Hour, time.Minute }
