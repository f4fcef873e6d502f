package api

import "github.com/twmb/franz-go/pkg/kmsg"

// unregisterBroker refuses a node that is running, where Kafka would let it go on serving unknown to the cluster.
func (s *Server) unregisterBroker(c *call, req *kmsg.UnregisterBrokerRequest) kmsg.Response {
	ctx, cancel := adminContext(c, untimed)
	defer cancel()
	resp := kmsg.NewPtrUnregisterBrokerResponse()
	resp.ErrorCode, resp.ErrorMessage = adminError(s.controller.Unregister(ctx, req.BrokerID))
	return resp
}
