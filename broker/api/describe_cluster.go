package api

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"time"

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

// describeQuorumWait is how long a list of the controllers waits for the one that leads.
const describeQuorumWait = 2 * time.Second

// describeCluster lists the brokers on a broker's port, and the controllers on a controller's.
func (s *Server) describeCluster(c *call, req *kmsg.DescribeClusterRequest) kmsg.Response {
	resp := kmsg.NewPtrDescribeClusterResponse()
	if err := s.checkEndpointType(req); err != nil {
		resp.ErrorCode, resp.ErrorMessage = err.kafka.Code, &err.message
		return resp
	}
	image := s.controller.Image()
	resp.EndpointType, resp.ClusterID = req.EndpointType, image.ClusterID()
	if req.IncludeClusterAuthorizedOperations {
		resp.ClusterAuthorizedOperations = clusterOperations
	}
	if s.forController {
		s.listControllers(c, resp)
		return resp
	}
	brokers := s.advertisedBrokers(c, image, req.IncludeFencedBrokers)
	resp.ControllerID = s.adminBroker(image, brokers)
	for _, b := range brokers {
		resp.Brokers = append(resp.Brokers, kmsg.DescribeClusterResponseBroker{
			NodeID: b.Node, Host: b.Host, Port: b.Port, Rack: rackOf(b), IsFenced: image.Node(b.Node).State == metadata.Fenced,
		})
	}
	return resp
}

func (s *Server) checkEndpointType(req *kmsg.DescribeClusterRequest) *refusal {
	mismatch := kerr.MismatchedEndpointType
	if req.Version == 0 {
		mismatch = kerr.InvalidRequest
	}
	switch asked := req.EndpointType; {
	case asked != brokerEndpoints && asked != controllerEndpoints:
		return &refusal{kerr.UnsupportedEndpointType, fmt.Sprintf("there is no endpoint type %d", asked)}
	case asked == controllerEndpoints && !s.forController:
		return &refusal{mismatch, "this is a broker's port, not a controller's; use it as a bootstrap server"}
	case asked == brokerEndpoints && s.forController:
		return &refusal{mismatch, "this is a controller's port, not a broker's; use it as a bootstrap controller"}
	}
	return nil
}

// listControllers lists the voters. While none leads it lists this node alone, so that the client keeps asking.
func (s *Server) listControllers(c *call, resp *kmsg.DescribeClusterResponse) {
	ctx, cancel := context.WithTimeout(c.ctx, describeQuorumWait)
	defer cancel()
	self := kmsg.DescribeClusterResponseBroker{NodeID: s.config().NodeID, Host: c.localHost(), Port: int32(c.local.Port())}
	status, err := s.quorum.Describe(ctx)
	if err != nil {
		resp.ControllerID, resp.Brokers = metadata.NoLeader, append(resp.Brokers, self)
		return
	}
	resp.ControllerID = status.Leader
	for _, voter := range status.Voters {
		host, portText, _ := net.SplitHostPort(voter.Address)
		port, _ := strconv.ParseUint(portText, 10, 16)
		switch {
		case host != "" && port != 0:
			resp.Brokers = append(resp.Brokers, kmsg.DescribeClusterResponseBroker{NodeID: voter.Node, Host: host, Port: int32(port)})
		case voter.Node == self.NodeID: // A node alone needs no address.
			resp.Brokers = append(resp.Brokers, self)
		}
	}
}
