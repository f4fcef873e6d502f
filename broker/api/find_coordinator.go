package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// findCoordinator answers that there is none. The API is served all the same, because librdkafka takes it for the sign
// of a broker that knows lz4, and without it sends those batches uncompressed.
func (s *Server) findCoordinator(_ *call, req *kmsg.FindCoordinatorRequest) kmsg.Response {
	code := kerr.CoordinatorNotAvailable.Code
	message := new("this broker has no groups or transactions; assign partitions directly")

	// Up to version 3 the answer is at the top, and from version 4 there is one for each key. kmsg sends the right one.
	resp := kmsg.NewPtrFindCoordinatorResponse()
	resp.ErrorCode, resp.ErrorMessage, resp.NodeID, resp.Port = code, message, -1, -1
	resp.Coordinators = make([]kmsg.FindCoordinatorResponseCoordinator, len(req.CoordinatorKeys))
	for i, key := range req.CoordinatorKeys {
		resp.Coordinators[i] = kmsg.FindCoordinatorResponseCoordinator{
			Key: key, NodeID: -1, Port: -1, ErrorCode: code, ErrorMessage: message,
		}
	}
	return resp
}
