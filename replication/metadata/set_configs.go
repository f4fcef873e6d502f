package metadata

import (
	"fmt"
	"maps"
	"math"
)

// AllNodes stands for the node whose configs are the defaults of all.
const AllNodes = -1

// SetConfigs replaces the configs that are set on topics and nodes.
type SetConfigs struct{ Changes []ConfigChange }

// ConfigChange is a compare-and-set on the configs of a topic or, if Topic is zero, of a node.
type ConfigChange struct {
	Topic         TopicID
	Node          int32
	Before, After map[string]string
}

// NodeConfigs returns what is set on a node, or on AllNodes.
func (m *Image) NodeConfigs(node int32) map[string]string { return m.nodeConfigs[node] }

func (c SetConfigs) apply(d *draft) []error {
	verdicts := make([]error, len(c.Changes))
	for i, change := range c.Changes {
		verdicts[i] = d.configure(change)
	}
	if d.findDefaultPolicy() {
		d.reviseWhere(nil, nil)
	}
	return verdicts
}

func (d *draft) configure(c ConfigChange) error {
	t, current := d.topic(c.Topic), d.NodeConfigs(c.Node)
	switch {
	case t != nil:
		current = t.Configs
	case c.Topic != TopicID{}:
		return fmt.Errorf("%w: %s", ErrUnknownTopicID, FormatID(c.Topic))
	case c.Node != AllNodes && d.Node(c.Node) == nil:
		return fmt.Errorf("%w: %d", ErrUnknownNode, c.Node)
	}
	switch {
	case maps.Equal(current, c.After):
		return nil
	case !maps.Equal(current, c.Before):
		return fmt.Errorf("%w: the configs have changed", ErrStale)
	case t == nil:
		d.setNodeConfigs(c.Node, c.After)
		return nil
	}
	next := *t
	next.Configs = c.After
	if err := d.putWithinLimits(&next, math.MaxInt64); err != nil {
		return err
	}
	d.reviseTopic(&next, nil, nil)
	return nil
}

func (d *draft) setNodeConfigs(node int32, configs map[string]string) {
	all := map[int32]map[string]string{}
	maps.Copy(all, d.nodeConfigs)
	if all[node] = configs; len(configs) == 0 {
		delete(all, node)
	}
	d.nodeConfigs, d.changed = all, true
}

func (SetConfigs) kind() kind { return kindSetConfigs }

func (c SetConfigs) encode(e *encoder) {
	encodeList(e, c.Changes, func(c ConfigChange) {
		e.id(c.Topic)
		e.int32(c.Node)
		e.configs(c.Before)
		e.configs(c.After)
	})
}

func decodeSetConfigs(d *decoder) SetConfigs {
	return SetConfigs{Changes: decodeList(d, func() ConfigChange {
		return ConfigChange{Topic: d.id(), Node: d.int32(), Before: d.configs(), After: d.configs()}
	})}
}
