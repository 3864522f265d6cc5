package repository

import (
	"fmt"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/units"
)

// window is how many pieces a fetch asks for ahead, and so the most that it adds to a link's queue.
const window = 8

// download is what has come of one pack, from any holders.
type download struct {
	pack   uint32
	size   int64
	pieces [][]byte
	// bytes counts those of pieces, and senders names the nodes that were asked for any.
	bytes   int64
	senders map[string]bool
	// gap is the time between the latest two pieces, and last when the second came.
	gap  time.Duration
	last time.Time
}

func newDownload(pack uint32, size int64) download {
	return download{pack: pack, size: size, pieces: make([][]byte, (size+pieceBytes-1)/pieceBytes), senders: map[string]bool{}, last: time.Now()}
}

func (d *download) complete() bool { return d.bytes == d.size }

func (d *download) fits(p parcel) bool {
	rest := d.size - int64(p.number)*pieceBytes
	return p.pack == d.pack && rest > 0 && int64(len(p.data)) == min(rest, pieceBytes)
}

func (d *download) take(p parcel) {
	if d.fits(p) && d.pieces[p.number] == nil && d.senders[p.from] {
		d.pieces[p.number], d.bytes = p.data, d.bytes+int64(len(p.data))
		d.gap, d.last = time.Since(d.last), time.Now()
	}
}

// share words how much has come, if anything has been offered.
func (d *download) share() string {
	if d.size == 0 {
		return ""
	}
	return fmt.Sprintf(" (%d%% of %s)", 100*d.bytes/d.size, units.FormatSize(d.size))
}

// transfer asks one holder for the missing pieces, until all have come or the holder lets it down. It never
// asks again on a timeout, which would fill a slow link with copies: the next offer queues behind what is on its way.
func (f *fetch) transfer(node string) error {
	f.senders[node] = true
	var asked []uint32
	for heard := time.Now(); !f.complete(); {
		f.report("fetching the module from " + node + f.share())
		for number := uint32(0); int(number) < len(f.pieces) && len(asked) < window; number++ {
			if f.pieces[number] == nil && !slices.Contains(asked, number) {
				asked = append(asked, number)
				f.r.send(node, parcel{kind: kindWant, digest: f.digest, pack: f.pack, number: number})
			}
		}
		p, arrived, err := f.next()
		switch fromHolder := arrived && p.from == node; {
		case err != nil:
			return err
		case fromHolder && p.kind == kindPiece && f.fits(p):
			// Parcels keep their order, so the pieces that were asked for before this one are lost.
			asked, heard = asked[slices.Index(asked, p.number)+1:], time.Now()
		case fromHolder && p.kind == kindLack:
			f.holder(node).lacks()
			return nil
		case fromHolder && p.kind == kindDamaged, time.Since(heard) > min(leastPatience+2*f.gap, mostPatience):
			f.holder(node).letdowns++
			return nil
		case !arrived && !f.r.config.Mesh.Reaches(node):
			return nil
		}
	}
	return nil
}
