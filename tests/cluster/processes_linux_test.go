package cluster

import (
	"context"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A target is a node to do something to, by its role.
type target struct {
	name   string
	layout []string
	pick   func(*load) *node
}

var targets = []target{
	{"a broker that is the controller", combined, func(l *load) *node { return l.controller() }},
	{"a broker that votes", combined, func(l *load) *node { return except(l.nodes, l.controller())[0] }},
	{"a mere broker", separate, (*load).leader},
	{"a mere controller", separate, func(l *load) *node { return l.controller() }},
}

// survive has the cluster serve without each target, and then take it back.
func survive(t *testing.T, harm, mend func(*node)) {
	t.Parallel()
	for _, target := range targets {
		t.Run(target.name, func(t *testing.T) {
			l := start(t, target.layout).load()
			victim := target.pick(l)
			harm(victim)
			l.awaitDeposed(victim)
			l.advance()
			l.createTopic("meanwhile", except(l.brokers(), victim)[0])
			mend(victim)
			l.audit()
		})
	}
}

func TestKill(t *testing.T)  { survive(t, (*node).kill, func(n *node) { n.cluster.start(n) }) }
func TestPause(t *testing.T) { survive(t, (*node).pause, (*node).resume) }

// Each comes back before its lease has run out, and perhaps before anyone has missed it.
func TestKillsInQuickSuccession(t *testing.T) {
	l := start(t, combined).load()
	for range 2 {
		for _, n := range l.nodes {
			n.kill()
			l.start(n)
		}
		l.advance()
	}
	l.audit()
}

func TestRollingRestart(t *testing.T) {
	l := start(t, combined).load()
	for _, n := range l.nodes {
		n.stop()
		l.advance()
		l.start(n)
		l.awaitInSync()
	}
	l.audit()
}

func TestTrafficOutlastsTheControllerMajority(t *testing.T) {
	l := start(t, separate).load()
	controller := l.controller()
	majority := []*node{controller, except(l.voters(), controller)[0]}
	for _, n := range majority {
		n.kill()
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*lease)
	defer cancel()
	if err := create(ctx, l.brokers()[0].direct(), "impossible"); err == nil {
		t.Error("a minority of the controllers created a topic")
	}
	<-ctx.Done() // By now every broker's lease has run out.
	l.advance()
	l.start(majority...)
	l.createTopic("afterwards", l.brokers()[0])
	l.audit()
}

// A paused node is taken for dead and replaced. When it wakes, it must find that out before it does harm.
func TestAResumedTwinExits(t *testing.T) {
	l := start(t, separate).load()
	old := l.leader()
	old.pause()
	l.awaitPartitions("the paused node is out", except(l.brokers(), old), func(p kmsg.MetadataResponseTopicPartition) bool {
		return len(p.ISR) == 2
	})
	l.start(l.add(old.id, old.roles))
	l.advance()
	old.resume()
	if old.awaitExit() == nil {
		t.Error("the twin exited as if all were well")
	}
	l.nodes = except(l.nodes, old)
	l.audit()
}
