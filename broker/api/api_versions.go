package api

import (
	"regexp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/net/loop"
	"penstock/net/wire"
)

// softwareLabel is the form of a client's name and of its version.
var softwareLabel = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?$`)

// apiVersions lists the registry. It names no features: none that clients act on is implemented.
func (s *Server) apiVersions(_ *call, req *kmsg.ApiVersionsRequest) kmsg.Response {
	resp := kmsg.NewPtrApiVersionsResponse()
	if resp.ErrorCode = errorCode(s.checkAPIVersions(req)); resp.ErrorCode != 0 {
		return resp
	}
	for _, a := range s.registry {
		if a != nil {
			resp.ApiKeys = append(resp.ApiKeys, a.advertised())
		}
	}
	return resp
}

func (s *Server) checkAPIVersions(req *kmsg.ApiVersionsRequest) error {
	if req.Version >= 3 &&
		(!softwareLabel.MatchString(req.ClientSoftwareName) || !softwareLabel.MatchString(req.ClientSoftwareVersion)) {
		return kerr.InvalidRequest
	}
	// From version 5 a client may say whom it means to reach, in case the address now belongs to someone else.
	namesCluster, namesNode := req.ClusterID != nil, req.NodeID != -1
	if namesCluster != namesNode {
		return kerr.InvalidRequest
	}
	if namesCluster && (*req.ClusterID != s.controller.Image().ClusterID() || req.NodeID != s.config().NodeID) {
		return kerr.RebootstrapRequired
	}
	return nil
}

// offerOlderAPIVersions answers an ApiVersions that is newer than ours, in the one layout that every client can read.
// Its body is left alone, since we cannot know its form.
func (c *connection) offerOlderAPIVersions(h wire.Header, a *api) loop.Outcome {
	resp := kmsg.NewPtrApiVersionsResponse()
	resp.ErrorCode = kerr.UnsupportedVersion.Code
	resp.ApiKeys = append(resp.ApiKeys, a.advertised())
	h.Version = 0
	c.conn.Queue(&coldReply{owner: c, response: encodeCold(h, resp)})
	return loop.Hold
}

func (a *api) advertised() kmsg.ApiVersionsResponseApiKey {
	listed := kmsg.ApiVersionsResponseApiKey{ApiKey: a.key.Int16(), MinVersion: a.min, MaxVersion: a.max}
	if a.listedFromZero {
		listed.MinVersion = 0
	}
	return listed
}
