package repository

import (
	"errors"
	"time"
)

const (
	// maxRequests is the windows of 128 fetches.
	maxRequests = 128 * window
	// Packs that are being sent stay in memory, up to servedBytes, until nobody has asked for servedFor.
	servedBytes = 32 << 20
	servedFor   = time.Minute
)

// served is a pack that has been checked, and its checksum.
type served struct {
	pack []byte
	sum  uint32
}

// server answers other nodes. It keeps nothing for any of them.
type server struct {
	*Repository
	packs map[string]served
	bytes int
}

func (r *Repository) serve() {
	s := server{Repository: r, packs: map[string]served{}}
	idle := time.NewTimer(servedFor)
	defer idle.Stop()
	for {
		select {
		case request := <-r.requests:
			s.answer(request)
			idle.Reset(servedFor)
		case <-idle.C:
			s.forget()
		case <-r.ctx.Done():
			return
		}
	}
}

func (s *server) forget() {
	clear(s.packs)
	s.bytes = 0
}

func (s *server) answer(request parcel) {
	if request.kind == kindDrop {
		s.dropCopy(request)
		return
	}
	reply := parcel{kind: kindLack, digest: request.digest}
	have, ok := s.pack(request.digest)
	switch from := int64(request.number) * pieceBytes; {
	case !ok:
	case request.kind == kindAsk:
		reply.kind, reply.pack, reply.number = kindOffer, have.sum, uint32(len(have.pack))
	case request.pack == have.sum && from < int64(len(have.pack)):
		rest := have.pack[from:]
		reply.kind, reply.pack, reply.number, reply.data = kindPiece, have.sum, request.number, rest[:min(len(rest), pieceBytes)]
	}
	s.send(request.from, reply)
}

func (s *server) pack(digest string) (served, bool) {
	if have, ok := s.packs[digest]; ok && s.has(digest) {
		return have, true
	}
	pack, _, err := s.load(digest)
	if err != nil {
		if !errors.Is(err, ErrAbsent) {
			s.config.Log.Warn("cannot send a module to another node", "error", err)
		}
		return served{}, false
	}
	if s.bytes+len(pack) > servedBytes {
		s.forget()
	}
	s.packs[digest], s.bytes = served{pack, checksum(pack)}, s.bytes+len(pack)
	return s.packs[digest], true
}
