//go:build !wasip1

package sdk

func register(func(params, state []byte) (Operator, error)) {}
