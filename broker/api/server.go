// Package api answers Kafka's requests, with a file for each API and one registry that declares them all.
//
// Produce and Fetch run on the connection's loop and are decoded in place. Every other API is cold: kmsg decodes it and
// its handler runs on a worker, where it may block and allocate.
package api

import (
	"context"
	"log/slog"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"penstock/broker/config"
	"penstock/engine"
	"penstock/net/loop"
	"penstock/replication"
	"penstock/replication/controller"
)

// Options are the parts of a node that requests act on.
type Options struct {
	Config     *config.Config
	Controller *controller.Controller
	Replicas   *replication.Manager
	Engine     *engine.Engine
	Logger     *slog.Logger
}

// Server holds what all connections share.
type Server struct {
	config     *config.Config
	controller *controller.Controller
	replicas   *replication.Manager
	engine     *engine.Engine
	logger     *slog.Logger
	sessions   *sessionCache

	registry  registry
	coldBytes *semaphore.Weighted // Counts the bytes of the large cold requests being served.
	coldCalls *semaphore.Weighted

	refusalLoggedAt atomic.Int64 // Unix seconds.

	ctx    context.Context // Ends the work on workers when the server closes.
	cancel context.CancelFunc
}

// New returns a server. It serves the connections that are given to the result of Accept.
func New(o Options) *Server {
	s := &Server{
		config:     o.Config,
		controller: o.Controller,
		replicas:   o.Replicas,
		engine:     o.Engine,
		logger:     o.Logger,
		sessions:   newSessionCache(o.Config),
		coldBytes:  semaphore.NewWeighted(listFrameBytes),
		coldCalls:  semaphore.NewWeighted(maxColdCalls),
	}
	s.registry = newRegistry(s.apis())
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// Accept returns the function that gives each connection to the named listener its handler.
func (s *Server) Accept(listener string) func(*loop.Conn) loop.Handler {
	return func(conn *loop.Conn) loop.Handler { return newConnection(s, conn, listener) }
}

// Close cancels the requests that workers are serving, so that closing the loops does not wait for them.
func (s *Server) Close() { s.cancel() }
