package sensorlog

import (
	"context"
	"io"
	"sync/atomic"
	"time"
)

// pipe is a source that can be read only once. A goroutine does the reading, so
// that waiting can be cancelled. On standard input, which is not ours to close,
// that goroutine outlives Close until the writer sends or closes.
type pipe struct {
	ctx      context.Context
	cancel   context.CancelFunc
	chunks   chan chunk
	current  chunk
	patience time.Duration
	read     atomic.Int64
}

type chunk struct {
	data []byte
	err  error
}

// newPipe calls open in the background, as a FIFO opens only with a writer.
func newPipe(ctx context.Context, open func() (io.ReadCloser, error)) *pipe {
	ctx, cancel := context.WithCancel(ctx)
	p := &pipe{ctx: ctx, cancel: cancel, chunks: make(chan chunk, 1)}
	go p.pump(open)
	return p
}

func (p *pipe) pump(open func() (io.ReadCloser, error)) {
	in, err := open()
	if err != nil {
		p.chunks <- chunk{err: err}
		return
	}
	context.AfterFunc(p.ctx, func() { _ = in.Close() })
	buffer := make([]byte, 32<<10)
	for err == nil {
		var n int
		n, err = in.Read(buffer)
		select {
		case p.chunks <- chunk{append([]byte(nil), buffer[:n]...), err}:
		case <-p.ctx.Done():
			return
		}
	}
}

// wait returns false if timeout came before there was something to return.
func (p *pipe) wait(timeout <-chan time.Time) bool {
	for len(p.current.data) == 0 && p.current.err == nil {
		select {
		case p.current = <-p.chunks:
		case <-p.ctx.Done():
			return true
		case <-timeout:
			return false
		}
	}
	return true
}

func (p *pipe) Read(into []byte) (int, error) {
	p.wait(nil)
	if err := p.ctx.Err(); err != nil {
		return 0, err
	}
	if len(p.current.data) == 0 {
		return 0, p.current.err
	}
	n := copy(into, p.current.data)
	p.current.data = p.current.data[n:]
	p.read.Add(int64(n))
	return n, nil
}

func (p *pipe) ready() bool {
	if len(p.chunks) > 0 {
		return p.wait(nil)
	}
	start := time.Now()
	ok := p.wait(time.After(p.patience))
	p.patience -= time.Since(start)
	return ok
}

func (p *pipe) allow(wait time.Duration) { p.patience = wait }

func (p *pipe) snapshot() io.Reader { return nil }

func (p *pipe) progress() (read, total int64) { return p.read.Load(), 0 }

func (p *pipe) Close() error {
	p.cancel()
	return nil
}
