package sim

import "iter"

// branch is something that seldom happens. A set of seeds in which it never does proves nothing about it.
type branch int

var branches []string

func newBranch(name string) branch {
	branches = append(branches, name)
	return branch(len(branches) - 1)
}

var (
	electedFromISR    = newBranch("election from the ISR")
	electedFromELR    = newBranch("election from the ELR")
	electedLastKnown  = newBranch("election of the longest last known")
	electedUnclean    = newBranch("unclean election")
	electedWhileCut   = newBranch("election of a replica that is being cut")
	committedLost     = newBranch("committed records lost to a lossy election")
	leaseExpired      = newBranch("lease runs out")
	statesSkipped     = newBranch("node skips metadata")
	proposalStale     = newBranch("proposal out of date")
	joinPassedOver    = newBranch("join of a node that is no longer active")
	laggardDropped    = newBranch("laggard leaves the ISR")
	resigned          = newBranch("leader resigns")
	cutOff            = newBranch("leader stops serving for want of a lease")
	zombieCommitted   = newBranch("deposed leader commits")
	moveFinished      = newBranch("reassignment ends")
	cancelRefused     = newBranch("cancellation refused")
	stoppingLingers   = newBranch("stopping node keeps a partition")
	replicaDisowned   = newBranch("replica disowned")
	replicaRefilled   = newBranch("damaged replica refilled")
	replicaOffline    = newBranch("replica offline")
	diskRolledBack    = newBranch("disk rolled back")
	tailLost          = newBranch("power cut takes records that were reported durable")
	logCut            = newBranch("log cut")
	logCutTwice       = newBranch("log cut twice to find where it agrees")
	logRestarted      = newBranch("log begun afresh")
	copyRefused       = newBranch("garbled copy refused")
	fellOffOrigin     = newBranch("feed overtaken by retention")
	laneSwitched      = newBranch("follower changes lanes")
	streamSilent      = newBranch("stream given up for silence")
	duplicateWaited   = newBranch("duplicate waits for its original")
	overtakingRefused = newBranch("batch refused for overtaking another")
	waiterDeposed     = newBranch("waiter outlives its term")
	waiterStalled     = newBranch("waiter told that the ISR is too small")
	appendRefused     = newBranch("append refused as the ISR is too small")
	latestWithheld    = newBranch("latest offset withheld by a new leader")
	followerRead      = newBranch("read from a follower")
	recordsDeleted    = newBranch("deletion acknowledged")
	operatorNeeded    = newBranch("operator needed")
)

// Tally counts the rare branches that were taken.
type Tally []int

func (w *world) saw(b branch) { w.result.Seen[b]++ }

func (w *world) sawIf(b branch, taken bool) {
	if taken {
		w.saw(b)
	}
}

// Plus returns the sum of two tallies. A nil one is empty.
func (t Tally) Plus(other Tally) Tally {
	sum := make(Tally, len(branches))
	copy(sum, t)
	for i, n := range other {
		sum[i] += n
	}
	return sum
}

// All yields each branch's name and count.
func (t Tally) All() iter.Seq2[string, int] {
	return func(yield func(string, int) bool) {
		for i, n := range t {
			if !yield(branches[i], n) {
				return
			}
		}
	}
}
