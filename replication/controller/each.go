package controller

import (
	"context"
	"fmt"
	"slices"

	"penstock/replication/metadata"
)

// request is a list of things to change, each of which succeeds or fails by itself.
type request[Spec, Item any] struct {
	specs   []Spec
	plan    func(*metadata.Image, Spec) (Item, error)
	command func([]Item) metadata.Command
	dryRun  bool // Make every check, and no change.
}

// commit reports on each spec in order. Those whose plans came too late are planned again.
func (r request[Spec, Item]) commit(ctx context.Context, c *Controller) []error {
	if len(r.specs) > MaxPerRequest {
		err := fmt.Errorf("%w: one request may change %d things; split it up", metadata.ErrLimit, MaxPerRequest)
		return slices.Repeat([]error{err}, len(r.specs))
	}
	results := slices.Repeat([]error{metadata.ErrStale}, len(r.specs))
	for slices.ContainsFunc(results, isStale) {
		if err := r.attempt(ctx, c, results); err != nil {
			for i := range results {
				if isStale(results[i]) {
					results[i] = err
				}
			}
		} else if r.dryRun {
			break
		}
	}
	c.publish()
	return results
}

// attempt replaces the results that are stale.
func (r request[Spec, Item]) attempt(ctx context.Context, c *Controller, results []error) error {
	image, err := c.log.CatchUp(ctx)
	if err != nil {
		return err
	}
	var items []Item
	var places []int
	for i, spec := range r.specs {
		if !isStale(results[i]) {
			continue
		}
		if item, err := r.plan(image, spec); err != nil {
			results[i] = err
		} else {
			items, places = append(items, item), append(places, i)
		}
	}
	command := r.command(items)
	next, verdicts := image.Apply(command)
	if next != image && !r.dryRun {
		if verdicts, err = c.propose(ctx, command); err != nil {
			return err
		}
	}
	for i, verdict := range verdicts {
		results[places[i]] = verdict
	}
	return ctx.Err()
}
