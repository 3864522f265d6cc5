package sdk

import (
	"time"
	"unsafe"
)

//go:wasmimport weir_v1 read
//go:noescape
func hostRead(to *byte)

//go:wasmimport weir_v1 emit
//go:noescape
func hostEmit(data *byte, length uint32)

//go:wasmimport weir_v1 refuse
func refuse(reason string)

var (
	start   func(params, state []byte) (Operator, error)
	running Operator
)

func register(starter func(params, state []byte) (Operator, error)) { start = starter }

// read fetches the two inputs of the call in progress.
func read(firstLength, secondLength uint32) (first, second []byte) {
	both := make([]byte, firstLength+secondLength)
	hostRead(unsafe.SliceData(both))
	return both[:firstLength:firstLength], both[firstLength:]
}

func emit(data []byte) { hostEmit(unsafe.SliceData(data), uint32(len(data))) }

//go:wasmexport weir_v1_start
func onStart(paramsLength, stateLength uint32) {
	if start == nil {
		refuse("it has not called sdk.Register, which belongs in an init function, since main does not run")
		return
	}
	var err error
	if running, err = start(read(paramsLength, stateLength)); err != nil {
		refuse(err.Error())
	}
}

//go:wasmexport weir_v1_event
func onEvent(port uint32, unixNano int64, subjectLength, dataLength uint32) {
	subject, data := read(subjectLength, dataLength)
	outputs, err := running.Process(Event{Port: int(port), Subject: string(subject), Time: time.Unix(0, unixNano).UTC(), Data: data})
	if err != nil {
		refuse(err.Error())
		return
	}
	for _, output := range outputs {
		emit(output)
	}
}

//go:wasmexport weir_v1_save
func onSave() {
	if state, err := running.Save(); err != nil {
		refuse(err.Error())
	} else {
		emit(state)
	}
}
