package quorum

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"penstock/net/peer"
	"penstock/replication/metadata"
)

const (
	// parkTime is how long a controller that does not lead keeps a node waiting in case it comes to.
	parkTime = 2 * time.Second
	// greetTimeout bounds the wait for a controller's first answer.
	greetTimeout = time.Second
	// maxSearched bounds the addresses that peers can have this node dial.
	maxSearched = 64
)

// finding is the outcome of one visit to a controller.
type finding struct {
	address  string
	standing *standing
	link     *link // If it leads.
	err      error
}

// search waits at every controller at once, so the one that wins an election has the node without another dial, and
// a paused one delays nothing. It returns nil if ctx ends first.
func (q *Quorum) search(ctx context.Context) *finding {
	var visitors sync.WaitGroup
	defer visitors.Wait()
	searching, cancel := context.WithCancel(ctx)
	defer cancel()

	findings, outcomes := make(chan finding), map[string]error{}
	visit := func(addresses []string) {
		for _, address := range addresses {
			if _, known := outcomes[address]; !known && address != "" && len(outcomes) < maxSearched {
				outcomes[address] = errors.New("no answer yet")
				visitors.Go(func() { q.keepVisiting(searching, address, findings) })
			}
		}
	}
	visit(slices.Concat(q.options.others(), q.hints.get(), q.otherVoters()))
	for patience := newPatience(); ; {
		select {
		case <-ctx.Done():
			return nil
		case f := <-findings:
			if f.link != nil {
				return &f
			}
			if f.err == nil {
				visit(f.standing.Controllers)
			}
			q.checkCluster(outcomes, f)
			if patience.spent() {
				q.logger.Warn("there is no controller; a majority of the voters must be up, with their metadata",
					"tried", summarize(outcomes))
			}
		}
	}
}

// checkCluster records an outcome. A node that has never been in touch with a controller, and that all those it
// lists call foreign, can only be misconfigured.
func (q *Quorum) checkCluster(outcomes map[string]error, f finding) {
	const remedy = "check controller.quorum.voters or .bootstrap.servers, log.dirs and metadata.log.dir"
	if isForeign(f.err) && !isForeign(outcomes[f.address]) {
		q.logger.Error("a listed controller is of another cluster; "+remedy, "address", f.address, "error", f.err)
	}
	outcomes[f.address] = cmp.Or(f.err, errors.New("it does not lead"))
	kin := func(address string) bool { return !isForeign(outcomes[address]) }
	if others := q.options.others(); len(others) > 0 && q.group.get() == "" && !slices.ContainsFunc(others, kin) {
		q.fail(fmt.Errorf("%w, say all the listed controllers (%s); %s", metadata.ErrOtherCluster, summarize(outcomes), remedy))
	}
}

// isForeign goes by the words, since a refusal arrives as text.
func isForeign(err error) bool {
	return err != nil && strings.Contains(err.Error(), metadata.ErrOtherCluster.Error())
}

func summarize(outcomes map[string]error) string {
	var lines []string
	for _, address := range slices.Sorted(maps.Keys(outcomes)) {
		lines = append(lines, fmt.Sprintf("%s: %v", address, outcomes[address]))
	}
	return strings.Join(lines, "; ")
}

func (q *Quorum) keepVisiting(ctx context.Context, address string, findings chan<- finding) {
	report := func(f finding) bool {
		select {
		case findings <- f:
			return true
		case <-ctx.Done():
			return false
		}
	}
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		l, s, err := q.greet(ctx, address)
		if err != nil {
			report(finding{address: address, err: err})
		} else {
			if !s.Leads && report(finding{address: address, standing: s}) {
				l.patience = parkTime + greetTimeout
				s, err = expect[standing](l)
			}
			// The winner's link must outlast the search.
			if err == nil && s.Leads && l.release() && report(finding{address: address, standing: s, link: l}) {
				return
			}
			l.close()
		}
		if !sleep(ctx, pause) {
			return
		}
	}
}

func (q *Quorum) greet(ctx context.Context, address string) (*link, *standing, error) {
	l, err := q.dial(ctx, address, peer.Hello{Purpose: peer.Control}, greetTimeout)
	if err != nil {
		return nil, nil, err
	}
	g := &greeting{
		Who: q.self, Controller: q.options.Controller, Address: q.options.Address,
		Group: q.knownGroup(), Applied: q.machine.applied.get(),
	}
	s, err := exchange[standing](l, g)
	if err == nil && groupsDiffer(g.Group, s.Group) {
		err = fmt.Errorf("%w: the metadata of node %d and that of node %d were founded apart",
			metadata.ErrOtherCluster, q.self.Node, s.Who.Node)
	}
	if err != nil {
		l.close()
		return nil, nil, err
	}
	return l, s, nil
}

// probe asks a controller for its standing.
func (q *Quorum) probe(ctx context.Context, address string) (*standing, error) {
	l, s, err := q.greet(ctx, address)
	if err == nil {
		l.close()
	}
	return s, err
}

func groupsDiffer(a, b string) bool { return a != "" && b != "" && a != b }

// knownGroup is empty until this node has a log or has been in touch with the controller.
func (q *Quorum) knownGroup() string {
	if seats := q.seats(); len(seats) > 0 {
		return seats[0].group
	}
	return q.group.get()
}

func (q *Quorum) seats() roster {
	if q.consensus == nil {
		return nil
	}
	return q.consensus.node.Load().roster()
}

func (q *Quorum) otherVoters() []string { return q.addresses(q.seats().voters().without(q.self)) }

func (q *Quorum) addresses(seats roster) (addresses []string) {
	for _, s := range seats {
		addresses = append(addresses, cmp.Or(q.options.addressOf(s.Node), s.address))
	}
	return addresses
}
