package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// initProducerID gives an idempotent producer a new id at epoch 0, whatever id it had before.
func (s *Server) initProducerID(c *call, req *kmsg.InitProducerIDRequest) kmsg.Response {
	const none = -1
	resp := kmsg.NewPtrInitProducerIDResponse()
	resp.ProducerID, resp.ProducerEpoch = none, none

	switch id := req.TransactionalID; {
	case (req.ProducerID == none) != (req.ProducerEpoch == none), id != nil && *id == "":
		resp.ErrorCode = kerr.InvalidRequest.Code
	case id != nil:
		// The response has no message, so the code is one that names the transactional id and that clients give up on.
		resp.ErrorCode = kerr.TransactionalIDAuthorizationFailed.Code
	default:
		ctx, cancel := context.WithTimeout(c.ctx, shortestAdminWait)
		defer cancel()
		if producerID, err := s.controller.NewProducerID(ctx); err != nil {
			resp.ErrorCode = kerr.CoordinatorLoadInProgress.Code // As Kafka says while it waits for a block of ids.
		} else {
			resp.ProducerID, resp.ProducerEpoch = producerID, 0
		}
	}
	return resp
}
