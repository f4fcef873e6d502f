package api

import (
	"cmp"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/replication/metadata"
)

// The kinds of endpoint that DescribeCluster can ask about.
const brokerEndpoints, controllerEndpoints = 1, 2

// With no authorizer, a client may do all that can be done to a resource. An operation is the bit of its number.
const (
	commonOperations = 1<<kmsg.ACLOperationCreate | 1<<kmsg.ACLOperationAlter | 1<<kmsg.ACLOperationDescribe |
		1<<kmsg.ACLOperationDescribeConfigs | 1<<kmsg.ACLOperationAlterConfigs
	clusterOperations = commonOperations | 1<<kmsg.ACLOperationClusterAction | 1<<kmsg.ACLOperationIdempotentWrite
	topicOperations   = commonOperations | 1<<kmsg.ACLOperationRead | 1<<kmsg.ACLOperationWrite | 1<<kmsg.ACLOperationDelete
)

func (s *Server) describeCluster(c *call, req *kmsg.DescribeClusterRequest) kmsg.Response {
	resp := kmsg.NewPtrDescribeClusterResponse()
	switch req.EndpointType {
	case brokerEndpoints:
	case controllerEndpoints:
		resp.ErrorCode = kerr.MismatchedEndpointType.Code
		resp.ErrorMessage = new("this is a broker's port, not a controller's; use it as a bootstrap server")
		return resp
	default:
		resp.ErrorCode = kerr.UnsupportedEndpointType.Code
		resp.ErrorMessage = new(fmt.Sprintf("there is no endpoint type %d", req.EndpointType))
		return resp
	}

	image := s.controller.Image()
	resp.ClusterID, resp.ControllerID = image.ClusterID(), s.config().NodeID
	for _, b := range advertisedBrokers(c, image) {
		resp.Brokers = append(resp.Brokers,
			kmsg.DescribeClusterResponseBroker{NodeID: b.NodeID, Host: b.Host, Port: b.Port, Rack: b.Rack})
	}
	if req.IncludeClusterAuthorizedOperations {
		resp.ClusterAuthorizedOperations = clusterOperations
	}
	return resp
}

type brokerList = []kmsg.MetadataResponseBroker

// advertisedBrokers lists the nodes that have the listener that a call came in on, at their addresses for it.
// Where no host or port is advertised, the one that the client reached is known to work.
func advertisedBrokers(c *call, image *metadata.Image) brokerList {
	var brokers brokerList
	for _, node := range image.Nodes() {
		for _, endpoint := range node.Endpoints {
			if endpoint.Listener != c.listener {
				continue
			}
			b := kmsg.MetadataResponseBroker{
				NodeID: node.ID,
				Host:   cmp.Or(endpoint.Host, c.local.Addr().Unmap().String()),
				Port:   cmp.Or(endpoint.Port, int32(c.local.Port())),
			}
			if node.Rack != "" {
				b.Rack = new(node.Rack)
			}
			brokers = append(brokers, b)
		}
	}
	return brokers
}
