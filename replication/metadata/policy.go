package metadata

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// The configs that elections depend on.
const (
	MinISRKey  = "min.insync.replicas"
	UncleanKey = "unclean.leader.election.enable"
)

// Policy is how a topic weighs availability against safety.
type Policy struct {
	MinISR  int32 // Zero if it was not set.
	Unclean bool
}

// minISR is never above the number of replicas, which could not be met.
func (p Policy) minISR(replicas int) int32 {
	unset := int32(1)
	if replicas >= 3 {
		unset = 2
	}
	return max(min(cmp.Or(p.MinISR, unset), int32(replicas)), 1)
}

func (p Policy) overriddenBy(configs map[string]string) Policy {
	if n, err := strconv.ParseInt(strings.TrimSpace(configs[MinISRKey]), 10, 32); err == nil && n > 0 {
		p.MinISR = int32(n)
	}
	if value, set := configs[UncleanKey]; set {
		p.Unclean = strings.EqualFold(strings.TrimSpace(value), "true")
	}
	return p
}

// DefaultPolicy is that of a topic that sets nothing: the cluster's configs, or else the safest of the nodes' files.
func (m *Image) DefaultPolicy() Policy { return m.defaultPolicy }

func (m *Image) policyOf(t *Topic) Policy { return m.defaultPolicy.overriddenBy(t.Configs) }

// findDefaultPolicy follows a change to the nodes or the cluster's configs, and reports whether the policy changed.
func (d *draft) findDefaultPolicy() bool {
	p, old := Policy{Unclean: len(d.nodes) > 0}, d.defaultPolicy
	for _, n := range d.nodes {
		p = Policy{MinISR: max(p.MinISR, n.Defaults.MinISR), Unclean: p.Unclean && n.Defaults.Unclean}
	}
	if p.MinISR == 1 && slices.ContainsFunc(d.nodes, func(n *Node) bool { return n.Defaults.MinISR == 0 }) {
		p.MinISR = 0 // Unset is the safer of the two.
	}
	d.defaultPolicy = p.overriddenBy(d.NodeConfigs(AllNodes))
	return d.defaultPolicy != old
}
