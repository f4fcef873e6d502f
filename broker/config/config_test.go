package config

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

// loadText loads a file that holds text. Messages call it server.properties.
func loadText(t testing.TB, text string, overrides ...string) (c *Config, warnings, problems string) {
	t.Helper()
	dir := t.TempDir() + "/"
	if err := os.WriteFile(dir+"server.properties", []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	c, remarks, err := Load(dir+"server.properties", overrides)
	if err != nil {
		problems = strings.ReplaceAll(err.Error(), dir, "")
	}
	return c, strings.ReplaceAll(strings.Join(remarks, "\n"), dir, ""), problems
}

func load(t *testing.T, text string, overrides ...string) (c *Config, warnings string) {
	t.Helper()
	c, warnings, problems := loadText(t, text, overrides...)
	if problems != "" {
		t.Fatalf("loading %q: %s", text, problems)
	}
	return c, warnings
}

func fixture(t testing.TB) string {
	text, err := os.ReadFile("testdata/one-node.properties")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v; want %+v", what, got, want)
	}
}

func TestDefaultsAreSafe(t *testing.T) {
	c, warnings, err := Load("", nil)
	if err != nil || warnings != nil {
		t.Fatal(warnings, err)
	}
	data, _ := filepath.Abs("data")
	wantEqual(t, "listeners", c.Listeners, []Listener{{Name: "PLAINTEXT", Host: "127.0.0.1", Port: 9092}})
	wantEqual(t, "directories", c.LogDirs, []string{data})
	wantEqual(t, "replicas", c.DefaultReplicationFactor, 1)
	wantEqual(t, "storage", c.Storage, Storage{
		Sync: true, DirectIO: true, TailBytes: 256 << 20, LongRunBytes: 256 << 10, MaxProducers: 1 << 20,
		RetentionInterval: 5 * time.Minute, ProducerExpiry: 24 * time.Hour,
	})
	wantEqual(t, "socket buffers", c.Network.SendBufferBytes+c.Network.ReceiveBufferBytes, 0)
}

func TestKafkasFile(t *testing.T) {
	c, warnings := load(t, fixture(t))
	wantEqual(t, "warnings", warnings, "")
	wantEqual(t, "listeners", c.Listeners, []Listener{
		{Name: "INSIDE", Port: 9192, AdvertisedHost: "logs.example.org", AdvertisedPort: 9192},
		{Name: "OUTSIDE", Host: "::1", Port: 9194, AdvertisedHost: "::1", AdvertisedPort: 31000},
	})
	wantEqual(t, "address", c.Listeners[1].Address(), "[::1]:9194")
	wantEqual(t, "fields", fmt.Sprintln(c.NodeID, c.Rack, c.LogDirs, c.NumPartitions, c.AutoCreateTopics), "7 west [/srv/one /srv/two] 6 false\n")
}

func TestSpellingsReadAlike(t *testing.T) {
	clean := fixture(t)
	meaning := func(c *Config) string {
		fields := *c
		fields.settings, fields.ofFile = nil, nil
		return fmt.Sprint(fields, c.Topic(nil))
	}
	want, _ := load(t, clean)
	for name, replacements := range map[string][]string{
		"byte order mark":   {"# One", "\ufeff# One"},
		"CRLF":              {"\n", "\r\n"},
		"CR":                {"\n", "\r"},
		"spaces":            {"=", " = ", ",", " , ", "\n", " \t\n  "},
		"colons":            {"=", ": "},
		"continuations":     {",", ",\\\n    "},
		"CRLF continuation": {",", ",\\\r\n\t", "\n", "\r\n"},
		"case":              {"false", "FALSE", "LogAppendTime", "logappendtime", "broker,controller", "Broker,CONTROLLER"},
		"escapes":           {"://", `\://`, "west", `w\u0065st`},
		"comment with \\":   {"would.", `would.\`},
		"Latin-1 comment":   {"would.", "w\xfcrde"},
		"leading zero":      {"=6", "=06"},
	} {
		got, warnings := load(t, strings.NewReplacer(replacements...).Replace(clean))
		if warnings != "" || meaning(got) != meaning(want) {
			t.Errorf("%s: read otherwise than the clean file; warnings: %s", name, warnings)
		}
	}
}

func TestPrecedence(t *testing.T) {
	c, warnings := load(t, "num.partitions=many\nlog.dir=/a\nlog.dirs=/b\nbroker.id=4\nbroker.rack=${HOME}", "num.partitions=2", "num.partitions = 3")
	wantEqual(t, "fields", fmt.Sprintln(c.NumPartitions, c.LogDirs, c.NodeID, c.Rack, warnings), "3 [/b] 4 ${HOME} \n")
	c, _ = load(t, "log.dir=/a\nbroker.id=-1\npenstock.loop.cpus=2, 5,7\nconnections.max.idle.ms=-1")
	wantEqual(t, "fields", fmt.Sprintln(c.LogDirs, c.NodeID, c.Network.CPUs, c.Network.Loops), "[/a] 1 [2 5 7] 3\n")
	if c.Network.IdleTimeout < 10*365*24*time.Hour {
		t.Errorf("connections that may idle for ever are closed after %v", c.Network.IdleTimeout)
	}
}

func TestAcceptedInSilence(t *testing.T) {
	const controller = "listeners=PLAINTEXT://:9092,CONTROLLER://:9093\ncontroller.listener.names=CONTROLLER\n"
	for _, text := range []string{
		controller + "controller.quorum.bootstrap.servers=localhost:9093",
		controller + "controller.quorum.bootstrap.servers=one.example.org:9093\nadvertised.listeners=CONTROLLER://one.example.org:9093",
		"controller.listener.names=C\nadvertised.listeners=C://localhost:9093",
		"zookeeper.connect=zk:2181\ncontroller.quorum.voters=1@localhost:9093",
		"zookeeper.session.timeout.ms=18000\ninter.broker.protocol.version=3.6",
		"authorizer.class.name=\nssl.client.auth=NONE\nssl.key.password=\nsecurity.inter.broker.protocol=plaintext",
		"listener.name.plaintext.num.network.threads=4",
		"rsm.config.bucket=b\nremote.log.storage.manager.impl.prefix=tiers.\ntiers.region=r",
		"listeners=a://127.0.0.1:0,b://127.0.0.1:0\nlistener.security.protocol.map=a:plaintext, b : plaintext",
	} {
		if _, warnings := load(t, text); warnings != "" {
			t.Errorf("%q: %s", text, warnings)
		}
	}
}

func TestWarnings(t *testing.T) {
	for text, want := range map[string]string{
		"\nnum.partition=3":                         "server.properties:2: num.partition is not a known key and is ignored; the nearest is num.partitions",
		"# All gone.":                               "server.properties sets no key",
		"Listenres=PLAINTEXT://:9092":               "the nearest is listeners",
		"LOG_DIRS=/a":                               "the nearest is log.dirs",
		"retention.ms=5":                            "set log.retention.ms",
		"node.id=1\nnode.id=2":                      "server.properties:2: node.id is also set at server.properties:1",
		"log.dirs=/tmp/logs":                        "log.dirs puts data in /tmp/logs",
		"default.replication.factor=3":              "more than one node can hold",
		"advertised.listeners=PLAINTEXT://far:9092": "only loopback is bound",
		"ssl.keystore.location=/k":                  "for TLS listeners",
		"replica.selector.class=a.B":                "runs no Java classes",
		"super.users=User:a":                        "no authorizer",
		"listener.name.a.max.connections=5":         "all listeners alike",
		"listener.name.a.plain.sasl.jaas.config=x":  "for SASL listeners",
	} {
		if _, warnings := load(t, text); !strings.Contains(warnings, want) {
			t.Errorf("%q: got %q; want %q in it", text, warnings, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	const mapped = "listener.security.protocol.map=A:PLAINTEXT,B:PLAINTEXT,S:SASL_SSL\n"
	for text, want := range map[string]string{
		"#\nlog.dirs=/a,\\\n /b\nnum.partitions=0": "server.properties:4: num.partitions=0: use a whole number of 32 bits, with no unit or separator (at least 1)",
		"log.segment.bytes=1GB":                    "log.segment.bytes=1GB: use a whole number",
		"log.segment.bytes=4294967296":             "32 bits",
		"num.io.threads=lots":                      "num.io.threads=lots",
		"log.retention.hours=0":                    "-1 for no limit",
		"penstock.sync=yes":                        "use true or false",
		"compression.type=brotli":                  "use one of producer, uncompressed, gzip",
		"log.cleaner.min.cleanable.ratio=0,5":      "use a number (0 to 1)",
		`log.dirs="/a"`:                            "remove the quotes",
		"log.dirs=/a # fast":                       "its own line",
		"log.dirs=":                                "at least one directory",
		"log.dirs=/a,,/b":                          "no empty item",
		"log.dirs=~/a":                             "write the path in full",
		`log.dirs=C:\users`:                        "server.properties:1: cannot be read",
		"\xff\xfel\x00o\x00":                       "save the file as UTF-8",
		"penstock.journal.dirs=/a,/b":              "one directory for each of the 1",
		"config.providers=env\nlog.dir=${env:D}":   "config providers are not supported",
		"node.id=1\nbroker.id=2":                   "broker.id=2: node.id is 1",

		mapped + "listeners=A://:1,B://:2\ncontroller.quorum.voters=1@h:2": "add B to controller.listener.names",

		"listeners=localhost:9092":                         "NAME://host:port",
		"listeners=PLAINTEXT://:70000":                     "no such port",
		"listeners=X://:1":                                 "add X:PLAINTEXT to listener.security.protocol.map",
		mapped + "listeners=A://:1,a://:2":                 "A is named twice",
		mapped + "listeners=A://:1,B://localhost:1":        "share port 1",
		mapped + "advertised.listeners=A://h:1":            "A is not in listeners",
		"advertised.listeners=PLAINTEXT://0.0.0.0:1":       "clients cannot connect to 0.0.0.0",
		"listeners=C://:1\ncontroller.listener.names=C":    "none is for clients",
		"listener.security.protocol.map=A:TLS":             "NAME:PROTOCOL",
		"listeners=SSL://:1":                               "listener SSL uses SSL",
		"listeners=sasl_plaintext://:1":                    "uses SASL_PLAINTEXT",
		"listener.security.protocol.map=PLAINTEXT:SSL":     "listener PLAINTEXT uses SSL",
		mapped + "listeners=A://:1,S://:2":                 "server.properties:2: listeners=A://:1,S://:2: listener S uses SASL_SSL",
		mapped + "advertised.listeners=S://h:2":            "listener S uses SASL_SSL",
		"authorizer.class.name=a.B":                        "no ACLs",
		"security.inter.broker.protocol=SSL":               "no TLS or SASL",
		"listener.name.plaintext.ssl.client.auth=required": "no TLS or SASL",
		"create.topic.policy.class.name=a.B":               "would not be enforced",
		"max.connections.per.ip.overrides=10.0.0.1:5":      "the same limit",

		mapped + "listeners=A://:1,S://:2\ncontroller.listener.names=S": "listener S uses SASL_SSL",
	} {
		if c, _, problems := loadText(t, text); c != nil || !strings.Contains(problems, want) {
			t.Errorf("%q: got %q; want %q in it", text, problems, want)
		}
	}
}

func TestEveryProblemIsReported(t *testing.T) {
	_, _, problems := loadText(t, "penstock.sync=maybe\nprocess.roles=broker", "node.id=x", "oops")
	var places []string
	for line := range strings.Lines(problems) {
		place, _, _ := strings.Cut(line, ": ")
		places = append(places, place)
	}
	slices.Sort(places)
	wantEqual(t, problems, places, []string{"--override", "--override", "server.properties:1", "server.properties:2"})
}

func TestSecretsAreNeverShown(t *testing.T) {
	const secret = "hunter2"
	for _, text := range []string{
		"ssl.key.password=hunter2\nssl.key.password=hunter2",
		"ssl.key.pasword=hunter2",
		"password.encoder.secret=hunter2",
		"listener.name.a.plain.sasl.jaas.config=Module required password=\"hunter2\";",
		"sasl.jaas.config=Module required\n  user_hunter2\n  password=\"hunter2\";",
		"ssl.keystore.key=-----BEGIN\nhunter2+AAAA==\nhunter2+AAAA==",
		"num.partitions=3\\\nssl.key.password=hunter2",
		`ssl.key.password=hunter2\u`,
		"=hunter2",
		"rsm.config.key=hunter2",
	} {
		c, warnings, problems := loadText(t, text)
		shown := warnings + problems
		if c != nil {
			for _, entry := range c.DescribeBroker(Policy{}) {
				shown += flatten(entry)
			}
		}
		if strings.Contains(shown, secret) {
			t.Errorf("%q shows its secret: %s%s", text, warnings, problems)
		}
	}
	if _, _, problems := loadText(t, "", secret); problems == "" || strings.Contains(problems, secret) {
		t.Errorf("an override with no key gave %q", problems)
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(fixture(f))
	f.Add(combinedNode)
	f.Add("listener.name.a.b.sasl.jaas.config \\\r\n x\nlog.retention.minutes:-3\ncontroller.quorum.voters=1@a:1")
	f.Fuzz(func(t *testing.T, text string) {
		c, _, problems := loadText(t, text)
		if problems != "" {
			return
		}
		topic := c.Topic(nil)
		if c.Broker != (len(c.Listeners) > 0) || len(c.LogDirs) == 0 || c.Network.Loops < 1 || topic.RetentionMs < -1 || topic.SegmentMs < 1 {
			t.Errorf("accepted as %+v, with topics as %+v", c, topic)
		}
	})
}
