package api

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/broker/config"
)

// configStep sets or deletes one key, or adds items to it or takes them out.
type configStep = kmsg.IncrementalAlterConfigsRequestResourceConfig

func (s *Server) incrementalAlterConfigs(c *call, req *kmsg.IncrementalAlterConfigsRequest) kmsg.Response {
	alterations := make([]alteration, len(req.Resources))
	for i, r := range req.Resources {
		alterations[i] = alteration{resource: configResource{r.ResourceType, r.ResourceName}, steps: r.Configs}
	}
	resp := kmsg.NewPtrIncrementalAlterConfigsResponse()
	for i, outcome := range s.alter(c, alterations, req.ValidateOnly) {
		result := kmsg.IncrementalAlterConfigsResponseResource{ResourceType: req.Resources[i].ResourceType, ResourceName: req.Resources[i].ResourceName}
		result.ErrorCode, result.ErrorMessage = adminError(outcome)
		resp.Resources = append(resp.Resources, result)
	}
	return resp
}

// checkSteps finds what is wrong whatever is set now.
func checkSteps(steps []configStep) error {
	_, counts := distinct(steps, func(step configStep) string { return step.Name })
	for _, step := range steps {
		switch {
		case counts[step.Name] > 1:
			return refusal{kerr.InvalidRequest, fmt.Sprintf("the request names %.100s more than once", step.Name)}
		case step.Op < kmsg.IncrementalAlterConfigOpSet || step.Op > kmsg.IncrementalAlterConfigOpSubtract:
			return refusal{kerr.InvalidRequest, fmt.Sprintf("there is no operation %d; use set, delete, append or subtract", step.Op)}
		case step.Value == nil && step.Op != kmsg.IncrementalAlterConfigOpDelete:
			return refusal{kerr.InvalidRequest, fmt.Sprintf("%.100s is null; give it a value or leave it out", step.Name)}
		}
	}
	return nil
}

// applySteps leaves current as it is. A list that is not set starts from the items that it inherits, which listed gives.
func applySteps(
	current map[string]string, steps []configStep, listed func(map[string]string, string) ([]string, bool),
) (map[string]string, error) {
	next := map[string]string{}
	maps.Copy(next, current)
	for _, step := range steps {
		switch step.Op {
		case kmsg.IncrementalAlterConfigOpSet:
			next[step.Name] = *step.Value
		case kmsg.IncrementalAlterConfigOpDelete:
			delete(next, step.Name)
		default:
			items, ok := listed(current, step.Name)
			if !ok {
				return nil, refusal{kerr.InvalidConfig, fmt.Sprintf("%.100s is not a list, so it can only be set or deleted", step.Name)}
			}
			next[step.Name] = strings.Join(editList(items, step), ",")
		}
	}
	return next, nil
}

func editList(items []string, step configStep) []string {
	named := strings.FieldsFunc(*step.Value, func(r rune) bool { return r == ',' || r == ' ' })
	itself := func(item string) string { return item }
	if step.Op == kmsg.IncrementalAlterConfigOpAppend {
		items, _ = distinct(append(items, named...), itself)
		return items
	}
	_, counts := distinct(named, itself)
	return slices.DeleteFunc(items, func(item string) bool { return counts[item] > 0 })
}

// configRefusal gives a fault in some configs its code. Kafka has another for a key that is read-only.
func configRefusal(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, config.ErrReadOnly):
		return refusal{kerr.InvalidRequest, err.Error()}
	}
	return refusal{kerr.InvalidConfig, err.Error()}
}
