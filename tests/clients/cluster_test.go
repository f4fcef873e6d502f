//go:build clients

package clients

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/engine/batch"
	"penstock/tests/harness"
)

// patientLease keeps a node from being fenced because a JVM has taken the processors.
const patientLease = "broker.session.timeout.ms=6000"

func fileWith(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// controllerTool runs one of Kafka's tools against a controller's listener.
func controllerTool(t *testing.T, address, name string, args ...string) string {
	t.Helper()
	return java(t, "org.apache.kafka.tools."+name, append([]string{"--bootstrap-controller", address}, args...)...)
}

// createOn makes the topic t, with one partition on those nodes.
func createOn(t *testing.T, b *harness.Broker, replicas ...int32) {
	t.Helper()
	resp := b.Dial().Do(&kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: 60_000, Topics: []kmsg.CreateTopicsRequestTopic{{
		Topic: "t", NumPartitions: -1, ReplicationFactor: -1, ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: replicas}},
	}}}).(*kmsg.CreateTopicsResponse)
	if resp.Topics[0].ErrorCode != 0 {
		t.Fatalf("creating the topic: %s", *resp.Topics[0].ErrorMessage)
	}
}

func awaitReplicas(t *testing.T, b *harness.Broker, leader int32, replicas ...int32) {
	t.Helper()
	c := b.Dial()
	harness.Eventually(t, fmt.Sprintf("%d leads %v, all in sync", leader, replicas), func() bool {
		p := c.Do(&kmsg.MetadataRequest{Version: 12}).(*kmsg.MetadataResponse).Topics[0].Partitions[0]
		return p.Leader == leader && slices.Equal(p.Replicas, replicas) && len(p.ISR) == len(replicas)
	})
}

func TestConfigCommand(t *testing.T) {
	cluster := harness.StartCluster(t, 3, patientLease)
	b := cluster.Brokers[1]
	createOn(t, b, 1, 2, 3)
	configs := func(args ...string) string { return tool(t, b, "ConfigCommand", args...) }
	configs("--alter", "--topic", "t", "--add-config", "retention.ms=60000,cleanup.policy=[compact,delete]")
	configs("--alter", "--broker", "3", "--add-config", "log.retention.bytes=77")
	controllerTool(t, cluster.ControllerAddr(1), "ConfigCommand", "--alter", "--broker-defaults", "--add-config", "log.retention.bytes=88")
	wantMentions(t, configs("--describe", "--topic", "t"), "cleanup.policy=compact,delete", "synonyms={DYNAMIC_TOPIC_CONFIG:retention.ms=60000}")
	wantMentions(t, configs("--describe", "--entity-type", "brokers"),
		"DYNAMIC_BROKER_CONFIG:log.retention.bytes=77, DYNAMIC_DEFAULT_BROKER_CONFIG:log.retention.bytes=88, DEFAULT_CONFIG:log.retention.bytes=-1")
}

func TestReassignPartitionsAndLeaderElectionCommands(t *testing.T) {
	cluster := harness.StartCluster(t, 3, patientLease)
	b := cluster.Brokers[0]
	createOn(t, b, 1, 2)
	for range 20 {
		store(t, b, "t", batch.None, time.Now().UnixMilli(), strings.Repeat("x", 500_000))
	}
	plan := fileWith(t, "plan.json", `{"version":1,"partitions":[{"topic":"t","partition":0,"replicas":[3,1]}]}`)
	reassign := func(args ...string) string {
		return tool(t, b, "reassign.ReassignPartitionsCommand", append(args, "--reassignment-json-file", plan)...)
	}
	wantMentions(t, reassign("--execute", "--throttle", "1000"), "throttle limit was set to 1000 B/s", "Successfully started partition reassignment for t-0")
	wantMentions(t, reassign("--verify"), "t-0 is still in progress")
	wantMentions(t, controllerTool(t, cluster.ControllerAddr(2), "reassign.ReassignPartitionsCommand", "--list"), "t-0: replicas: 3,1,2. adding: 3. removing: 2.")
	wantMentions(t, reassign("--cancel"), "Successfully cancelled partition reassignment for: t-0", "Clearing topic-level throttles")
	awaitReplicas(t, b, 1, 1, 2)

	reassign("--execute", "--throttle", "50000000")
	awaitReplicas(t, b, 1, 3, 1)
	wantMentions(t, reassign("--verify"), "t-0 is completed", "Clearing broker-level throttles")
	wantMentions(t, tool(t, b, "LeaderElectionCommand", "--election-type", "preferred", "--all-topic-partitions"),
		"Successfully completed leader election (PREFERRED) for partitions t-0")
	awaitReplicas(t, b, 3, 3, 1)
}

func TestToolsForPartitionsAndTheirLogs(t *testing.T) {
	cluster := harness.StartCluster(t, 3, patientLease)
	b := cluster.Brokers[2]
	createOn(t, b, 3, 1, 2)
	store(t, b, "t", batch.None, time.Now().UnixMilli(), "a", "b", "c")
	offsets := fileWith(t, "offsets.json", `{"version":1,"partitions":[{"topic":"t","partition":0,"offset":2}]}`)
	wantMentions(t, tool(t, b, "DeleteRecordsCommand", "--offset-json-file", offsets), "t-0\tlow_watermark: 2")
	tool(t, b, "TopicCommand", "--alter", "--topic", "t", "--partitions", "2")
	wantMentions(t, tool(t, b, "TopicCommand", "--describe", "--topic", "t"), "PartitionCount: 2", "ReplicationFactor: 3", "min.insync.replicas=2")
	if dirs := tool(t, b, "LogDirsCommand", "--describe"); len(regexp.MustCompile(`"partition":"t-0","size":[1-9]`).FindAllString(dirs, -1)) != 3 {
		t.Errorf("not every node has the records:\n%s", dirs)
	}
}

func TestMetadataQuorumCommandAndClusterTool(t *testing.T) {
	cluster := harness.StartCluster(t, 3, patientLease)
	b, third := cluster.Brokers[0], cluster.Brokers[2]
	replication := controllerTool(t, cluster.ControllerAddr(1), "MetadataQuorumCommand", "describe", "--replication", "--human-readable")
	row := regexp.MustCompile(`(?m)^3\s+(\S{22})\s`).FindStringSubmatch(replication)
	if row == nil || strings.Count(replication, "Follower") != 2 {
		t.Fatalf("got:\n%s", replication)
	}
	directory := row[1]
	wantMentions(t, tool(t, b, "MetadataQuorumCommand", "remove-controller", "--controller-id", "3", "--controller-directory-id="+directory), "Removed")

	// The tool takes the directory's id from a file that only Kafka writes.
	meta := fileWith(t, "meta.properties", "version=1\ncluster.id=any\nnode.id=3\ndirectory.id="+directory)
	properties := fileWith(t, "server.properties", strings.Join(append(third.Settings(), "metadata.log.dir="+filepath.Dir(meta)), "\n"))
	wantMentions(t, controllerTool(t, cluster.ControllerAddr(2), "MetadataQuorumCommand", "--command-config", properties, "add-controller"), "Added controller 3")
	wantMentions(t, tool(t, b, "MetadataQuorumCommand", "describe", "--status"),
		fmt.Sprintf(`{"id": 3, "directoryId": "%s", "endpoints": ["CONTROLLER://%s"]}`, directory, cluster.ControllerAddr(3)))

	third.Stop()
	wantMentions(t, java(t, "org.apache.kafka.tools.ClusterTool", "unregister", "--bootstrap-server", b.Addr, "--id", "3"), "Broker 3 is no longer registered")
}
