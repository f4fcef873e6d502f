// Package api answers Kafka's requests, with a file for each API and one registry that declares them all.
//
// Produce and Fetch run on the connection's loop and are decoded in place. Every other API is cold: kmsg decodes it and
// its handler runs on a worker, where it may block and allocate.
package api

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"penstock/broker/config"
	"penstock/engine"
	"penstock/net/loop"
	"penstock/net/peer"
	"penstock/replication"
	"penstock/replication/controller"
	"penstock/replication/quorum"
)

// Options are the parts of a node that requests act on.
type Options struct {
	Config     func() *config.Config // The latest, with the dynamic configs applied. Every Fetch calls it.
	Controller *controller.Controller
	Quorum     *quorum.Quorum
	Replicas   *replication.Manager
	Engine     *engine.Engine
	Logger     *slog.Logger

	// Peers returns what decides on other nodes' connections to a listener, or nil if that takes none. It may be nil.
	Peers func(listener string) peer.Acceptor
}

// Server holds what all connections share.
type Server struct {
	config     func() *config.Config
	controller *controller.Controller
	quorum     *quorum.Quorum
	replicas   *replication.Manager // Nil on a controller's listeners, as are the engine and the sessions.
	engine     *engine.Engine
	peers      func(listener string) peer.Acceptor
	logger     *slog.Logger
	sessions   *sessionCache

	forController bool
	registry      registry
	coldBytes     *semaphore.Weighted // Counts the bytes of the large cold requests being served.
	coldCalls     *semaphore.Weighted

	refusalLog, autoCreateLog logPace

	ctx    context.Context // Ends the work on workers when the server closes.
	cancel context.CancelFunc
}

// logPace holds a message that any client can cause at will to one a second.
type logPace struct{ second atomic.Int64 }

func (p *logPace) due(now time.Time) bool { return p.second.Swap(now.Unix()) != now.Unix() }

// New returns the server for a broker's listeners. It serves the connections that are given to the result of Accept.
func New(o Options) *Server {
	s := newServer(o)
	s.replicas, s.engine, s.sessions = o.Replicas, o.Engine, newSessionCache(o.Config())
	s.registry = newRegistry(s.apis())
	return s
}

// NewController returns the server for a controller's listeners, which needs neither Replicas nor Engine.
func NewController(o Options) *Server {
	s := newServer(o)
	s.forController = true
	s.registry = newRegistry(slices.DeleteFunc(s.apis(), func(a api) bool { return !slices.Contains(controllerKeys, a.key) }))
	return s
}

func newServer(o Options) *Server {
	s := &Server{
		config:     o.Config,
		controller: o.Controller,
		quorum:     o.Quorum,
		peers:      o.Peers,
		logger:     o.Logger,
		coldBytes:  semaphore.NewWeighted(listFrameBytes),
		coldCalls:  semaphore.NewWeighted(maxColdCalls),
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// Accept returns the function that gives each connection to the named listener its handler.
func (s *Server) Accept(listener string) func(*loop.Conn) loop.Handler {
	return func(conn *loop.Conn) loop.Handler { return newConnection(s, conn, listener) }
}

// Close cancels the requests that workers are serving, so that closing the loops does not wait for them.
func (s *Server) Close() { s.cancel() }
