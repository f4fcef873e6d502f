package api

import (
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/broker/config"
	"penstock/replication/metadata"
)

// maxDescribedConfigs bounds a response, since a few bytes of request ask for hundreds of keys. It is enough for every
// key of 13,000 topics.
const maxDescribedConfigs = 500_000

var errNoSuchConfigs = refusal{kerr.InvalidRequest, "only topics and brokers have configs here"}

// configResource names a topic or a broker.
type configResource struct {
	kind kmsg.ConfigResourceType
	name string
}

func (s *Server) describeConfigs(_ *call, req *kmsg.DescribeConfigsRequest) kmsg.Response {
	resp := kmsg.NewPtrDescribeConfigsResponse()
	image := s.controller.Image()
	inFull := map[configResource]bool{}
	described := 0
	for _, asked := range req.Resources {
		resource := configResource{asked.ResourceType, asked.ResourceName}
		if len(asked.ConfigNames) == 0 {
			if inFull[resource] {
				continue
			}
			inFull[resource] = true
		}

		result := kmsg.NewDescribeConfigsResponseResource()
		result.ResourceType, result.ResourceName = resource.kind, resource.name
		var entries []config.Entry
		var err error
		if described < maxDescribedConfigs {
			entries, err = s.configsOf(image, resource, asked.ConfigNames)
		} else {
			err = refusal{kerr.InvalidRequest, "the response is full; describe fewer resources at a time"}
		}
		result.ErrorCode, result.ErrorMessage = adminError(err)
		for _, entry := range entries {
			result.Configs = append(result.Configs, describedConfig(entry, req))
		}
		described += len(entries)
		resp.Resources = append(resp.Resources, result)
	}
	return resp
}

func (s *Server) configsOf(image *metadata.Image, resource configResource, names []string) ([]config.Entry, error) {
	c := s.config()
	switch resource.kind {
	case kmsg.ConfigResourceTypeTopic:
		if topic := image.Topic(resource.name); topic != nil {
			return c.DescribeTopic(topicPolicy(image, replicationFactor(&topic.Partitions[0])), topic.Configs, names...), nil
		}
		if err := metadata.CheckName(resource.name); err != nil {
			return nil, err
		}
		return nil, refusal{kerr.UnknownTopicOrPartition, "there is no such topic"}
	case kmsg.ConfigResourceTypeBroker:
		switch resource.name {
		case "":
			return c.DescribeCluster(policy(image, int(c.DefaultReplicationFactor)), names...), nil
		case strconv.Itoa(int(c.NodeID)):
			return c.DescribeBroker(policy(image, int(c.DefaultReplicationFactor)), names...), nil
		}
		return nil, refusal{kerr.InvalidRequest, fmt.Sprintf("this is node %d; ask each node for its own configs", c.NodeID)}
	default:
		return nil, errNoSuchConfigs
	}
}

// policy is the cluster's, with the min ISR that a topic of that many replicas gets if none is set.
func policy(image *metadata.Image, replicas int) config.Policy {
	p := config.Policy(image.DefaultPolicy())
	if p.MinISR == 0 {
		p.MinISR = 1
		if replicas >= 3 {
			p.MinISR = 2
		}
	}
	return p
}

// topicPolicy is what a topic inherits, which never asks for more replicas than it has.
func topicPolicy(image *metadata.Image, replicas int) config.Policy {
	p := policy(image, replicas)
	p.MinISR = min(p.MinISR, int32(replicas))
	return p
}

// replicationFactor leaves out the replicas that a reassignment is adding.
func replicationFactor(p *metadata.Partition) int { return len(p.Replicas) - len(p.Adding) }

func describedConfig(entry config.Entry, req *kmsg.DescribeConfigsRequest) kmsg.DescribeConfigsResponseResourceConfig {
	c := kmsg.NewDescribeConfigsResponseResourceConfig()
	c.Name, c.Value = entry.Name, entry.Value
	c.ReadOnly, c.IsSensitive = entry.ReadOnly, entry.Sensitive
	c.Source, c.ConfigType = kmsg.ConfigSource(entry.Source), kmsg.ConfigType(entry.Type)
	c.IsDefault = entry.Source == config.FromDefault // What version 0 has in place of the source.
	if req.IncludeDocumentation {
		c.Documentation = new(entry.Documentation)
	}
	if req.IncludeSynonyms {
		for _, synonym := range entry.Synonyms {
			c.ConfigSynonyms = append(c.ConfigSynonyms, kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{
				Name: synonym.Name, Value: synonym.Value, Source: kmsg.ConfigSource(synonym.Source),
			})
		}
	}
	return c
}
