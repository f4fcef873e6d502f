package broker

import (
	"cmp"
	"fmt"
	"math"

	"golang.org/x/sys/unix"

	"penstock/broker/config"
)

const (
	// baseReserve covers the standard streams, the runtime, Raft's store and snapshots, and connections that are
	// accepted only to be turned away.
	baseReserve    = 32
	reservePerLoop = 3
	// leastShare is the fewest descriptors that the engine, or the connections, can be of any use with.
	leastShare = 32
	// More open files than this would hardly be hit more often, and each holds kernel memory.
	mostEngineFiles       = 1 << 16
	defaultMaxConnections = 50_000
	mostControls          = 4096
)

// limits divide the process's descriptors, so that a flood of connections cannot starve the logs, nor the reverse.
type limits struct {
	engineFiles int
	connections int
	// controls are connections to the controller's listeners that have not, or not yet, turned out to be other nodes.
	controls int
}

func (n *Node) findLimits() (limits, error) {
	var files unix.Rlimit // Go has already raised the soft limit to the hard one.
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &files); err != nil {
		return limits{}, fmt.Errorf("cannot read the limit on open files: %w", err)
	}
	l, err := divide(n.config, int(min(files.Cur, math.MaxInt32)), mappingLimit())
	if asked := n.config.Network.MaxConnections; err == nil && asked > l.connections {
		n.logger.Warn("max.connections is lowered to fit the limit on open files; raise that with ulimit -n",
			"asked", asked, "allowed", l.connections, "open_files", files.Cur)
	}
	return l, err
}

// divide gives the engine half of the descriptors, and connections the other half less a reserve. An open index is
// also a mapping, so the engine may take only half of those too.
func divide(cfg *config.Config, descriptors, mappings int) (limits, error) {
	reserve := baseReserve + reservePerLoop*cfg.Network.Loops + len(cfg.Listeners) + len(cfg.ControllerListeners) + len(pathsOf(cfg))
	if least := 2 * (reserve + leastShare); descriptors < least {
		return limits{}, fmt.Errorf("the limit on open files is %d, and this node needs at least %d; "+
			"raise it with ulimit -n, or LimitNOFILE under systemd", descriptors, least)
	}
	l := limits{engineFiles: min(descriptors/2, mappings/2, mostEngineFiles)}
	sockets := descriptors - l.engineFiles - reserve
	if len(cfg.ControllerListeners) > 0 || !cfg.Alone() {
		l.controls = min(sockets/8, mostControls)
		sockets -= 2 * l.controls // The links between nodes get as many again.
	}
	l.connections = min(cmp.Or(cfg.Network.MaxConnections, defaultMaxConnections), sockets)
	return l, nil
}
