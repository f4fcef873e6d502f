package api

import (
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/broker/config"
	"penstock/replication/controller"
	"penstock/replication/metadata"
)

// alterConfigs replaces all that is set on each resource, so the keys that it leaves out go back to their defaults.
func (s *Server) alterConfigs(c *call, req *kmsg.AlterConfigsRequest) kmsg.Response {
	alterations := make([]alteration, len(req.Resources))
	for i, r := range req.Resources {
		alterations[i] = alteration{resource: configResource{r.ResourceType, r.ResourceName}, replaces: true}
		for _, entry := range r.Configs {
			alterations[i].steps = append(alterations[i].steps,
				configStep{Name: entry.Name, Op: kmsg.IncrementalAlterConfigOpSet, Value: entry.Value})
		}
	}
	resp := kmsg.NewPtrAlterConfigsResponse()
	for i, outcome := range s.alter(c, alterations, req.ValidateOnly) {
		result := kmsg.AlterConfigsResponseResource{ResourceType: req.Resources[i].ResourceType, ResourceName: req.Resources[i].ResourceName}
		result.ErrorCode, result.ErrorMessage = adminError(outcome)
		resp.Resources = append(resp.Resources, result)
	}
	return resp
}

// alteration is what either kind of request asks for one resource. All of it is done, or none.
type alteration struct {
	resource configResource
	replaces bool // The steps start from nothing.
	steps    []configStep
}

// alter reports on each alteration in order.
func (s *Server) alter(c *call, alterations []alteration, dryRun bool) []error {
	ctx, cancel := adminContext(c, untimed)
	defer cancel()
	_, counts := distinct(alterations, func(a alteration) configResource { return a.resource })
	return changeEach(alterations,
		func(a alteration) (controller.ConfigEdit, error) {
			if counts[a.resource] > 1 {
				return controller.ConfigEdit{}, refusal{kerr.InvalidRequest, "the request names the resource more than once"}
			}
			return a.edit(s.config())
		},
		func(edits []controller.ConfigEdit) []error { return s.controller.AlterConfigs(ctx, edits, dryRun) })
}

func (a alteration) edit(c *config.Config) (edit controller.ConfigEdit, err error) {
	check, listed := config.CheckTopic, c.TopicList
	switch a.resource.kind {
	case kmsg.ConfigResourceTypeTopic:
		edit.Topic, err = a.resource.name, metadata.CheckName(a.resource.name)
	case kmsg.ConfigResourceTypeBroker:
		edit.Node, err = configuredNode(a.resource.name)
		ofNode := edit.Node != metadata.AllNodes
		check, listed = func(configs map[string]string) error { return config.CheckBroker(configs, ofNode) }, c.BrokerList
	default:
		err = errNoSuchConfigs
	}
	if err != nil {
		return edit, err
	}
	edit.Edit = func(current map[string]string) (map[string]string, error) {
		if a.replaces {
			current = nil
		}
		next, err := applySteps(current, a.steps, listed)
		if err == nil {
			err = configRefusal(check(next))
		}
		return next, err
	}
	return edit, checkSteps(a.steps)
}

func configuredNode(name string) (int32, error) {
	if name == "" {
		return metadata.AllNodes, nil
	}
	id, err := strconv.ParseUint(name, 10, 31)
	if err != nil {
		return 0, refusal{kerr.InvalidRequest, fmt.Sprintf("%.100q is not a broker; give its number, or nothing for the cluster's defaults", name)}
	}
	return int32(id), nil
}
