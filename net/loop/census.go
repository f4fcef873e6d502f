package loop

import (
	"fmt"
	"net/netip"
	"sync"
)

// A census caps connections. One counts until its last worker has ended, so the cap bounds waiting jobs too.
type census struct {
	limit, limitPerAddress int

	mu        sync.Mutex
	total     int
	surplus   int // Counted in nothing else.
	byAddress tally
}

func (c *census) enter(address netip.Addr) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.total >= c.limit {
		return fmt.Errorf("%d connections are open; raise max.connections to allow more", c.total)
	}
	if n := c.byAddress[address]; n >= c.limitPerAddress {
		return fmt.Errorf("%d connections are open from this address; raise max.connections.per.ip to allow more", n)
	}
	c.total++
	c.byAddress.add(address, 1)
	return nil
}

// enterSurplus finds room for a connection that enter has refused, in case it turns out to be a node's.
func (c *census) enterSurplus() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.surplus >= maxSurplus {
		return false
	}
	c.surplus++
	return true
}

func (c *census) leave(address netip.Addr, surplus bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if surplus {
		c.surplus--
		return
	}
	c.total--
	c.byAddress.add(address, -1)
}

// A tally counts by address and forgets those at zero.
type tally map[netip.Addr]int

func (t *tally) add(address netip.Addr, n int) {
	if *t == nil {
		*t = tally{}
	}
	if (*t)[address] += n; (*t)[address] == 0 {
		delete(*t, address)
	}
}
