package api

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/broker/config"
)

// addRaftVoter answers once the change is committed, even if the client would settle for less.
func (s *Server) addRaftVoter(c *call, req *kmsg.AddRaftVoterRequest) kmsg.Response {
	ctx, cancel := adminContext(c, req.TimeoutMillis)
	defer cancel()
	resp := kmsg.NewPtrAddRaftVoterResponse()
	resp.ErrorCode, resp.ErrorMessage = adminError(s.addVoter(ctx, req))
	return resp
}

func (s *Server) addVoter(ctx context.Context, req *kmsg.AddRaftVoterRequest) error {
	if err := s.checkVoterChange(ctx, req.ClusterID, req.VoterID, req.VoterDirectoryID); err != nil {
		return err
	}
	name := s.config().ControllerListenerName()
	for _, listener := range req.Listeners {
		if !strings.EqualFold(listener.Name, name) {
			continue
		}
		address := net.JoinHostPort(listener.Host, strconv.Itoa(int(listener.Port)))
		if _, _, err := config.SplitAddress(address); err != nil {
			return refusal{kerr.InvalidRequest, err.Error()}
		}
		return s.quorum.AddVoter(ctx, req.VoterID, req.VoterDirectoryID, address)
	}
	return refusal{kerr.InvalidRequest, fmt.Sprintf("controllers are reached at the listener %s; give the new one's address for that", name)}
}

// checkVoterChange makes the checks that adding and removing share. A client need not name the cluster.
func (s *Server) checkVoterChange(ctx context.Context, cluster *string, node int32, directory [16]byte) error {
	if node < 0 || directory == [16]byte{} {
		return refusal{kerr.InvalidRequest, "a voter is named by its node id and its directory id; DescribeQuorum lists both"}
	}
	image, err := s.currentImage(ctx)
	if err == nil && cluster != nil && *cluster != image.ClusterID() {
		return refusal{kerr.InconsistentClusterID, fmt.Sprintf("this is cluster %s, not %.100s", image.ClusterID(), *cluster)}
	}
	return err
}
