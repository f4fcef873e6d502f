package broker

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"penstock/engine/disk"
)

// kafkaNames are what Kafka keeps at the top of a log directory.
var kafkaNames = []string{
	"meta.properties", "__cluster_metadata-0", "bootstrap.checkpoint", ".kafka_cleanshutdown",
	"cleaner-offset-checkpoint", "log-start-offset-checkpoint", "recovery-point-offset-checkpoint", "replication-offset-checkpoint",
}

// kafkaPartition matches the folder of one of Kafka's partitions. Ours end in a dot and a serial number.
var kafkaPartition = regexp.MustCompile(`-\d+(\.[0-9a-f]{32}-(delete|future|stray))?$`)

// refuseKafkaData gives an error if a directory with these entries is Kafka's. It only reads.
func refuseKafkaData(files disk.FS, dir string, entries []disk.Entry) error {
	for _, entry := range entries {
		isKafkas := slices.Contains(kafkaNames, entry.Name)
		if !isKafkas && entry.Dir && kafkaPartition.MatchString(entry.Name) {
			inside, err := files.List(filepath.Join(dir, entry.Name))
			if err != nil {
				return err
			}
			isKafkas = slices.ContainsFunc(inside, func(e disk.Entry) bool { return strings.HasSuffix(e.Name, ".log") })
		}
		if isKafkas {
			return fmt.Errorf("directory %s holds Kafka's data (%s), which Penstock cannot open and has not touched; "+
				"give Penstock an empty directory", dir, entry.Name)
		}
	}
	return nil
}
