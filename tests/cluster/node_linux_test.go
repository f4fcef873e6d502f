package cluster

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"penstock/tests/harness"
)

const (
	brokerRole     = "broker"
	controllerRole = "controller"
	bothRoles      = "broker,controller"
)

// A node is the real binary with a folder and ports of its own. Only the test's goroutine starts and stops it.
type node struct {
	cluster *cluster
	id      int32
	roles   string
	home    string // Holds its settings and its log.
	data    string

	address              string // For clients.
	replication, control port

	process *os.Process // Nil while it is meant to be down.
	exited  chan struct{}
	status  error // Set before exited is closed.
	proxies []net.Listener
}

func (n *node) isBroker() bool { return n.roles != controllerRole }
func (n *node) isVoter() bool  { return n.roles != brokerRole }

func (n *node) settings() []string {
	var listeners, advertised []string
	if n.isBroker() {
		listeners = append(listeners, "CLIENT://"+n.address, "REPLICATION://"+n.replication.private)
		advertised = append(advertised, "CLIENT://"+n.address, "REPLICATION://"+n.replication.public)
	}
	if n.isVoter() {
		listeners = append(listeners, "CONTROLLER://"+n.control.private)
		advertised = append(advertised, "CONTROLLER://"+n.control.public)
	}
	return append([]string{
		fmt.Sprint("node.id=", n.id), "process.roles=" + n.roles, "log.dirs=" + n.data, fmt.Sprint("broker.rack=rack-", n.id),
		"listeners=" + strings.Join(listeners, ","), "advertised.listeners=" + strings.Join(advertised, ","),
		"listener.security.protocol.map=CLIENT:PLAINTEXT,REPLICATION:PLAINTEXT,CONTROLLER:PLAINTEXT",
		"inter.broker.listener.name=REPLICATION", "controller.listener.names=CONTROLLER",
		"replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector", // So that each replica can be read.
	}, n.cluster.settings...)
}

// launch starts the process, and does not wait for it to serve.
func (n *node) launch() {
	t := n.cluster.t
	t.Helper()
	n.cluster.note("starting node %d", n.id)
	file := filepath.Join(n.home, "server.properties")
	must(t, os.WriteFile(file, []byte(strings.Join(n.settings(), "\n")+"\n"), 0o600))
	log, err := os.OpenFile(n.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	must(t, err)
	defer log.Close()
	n.closeProxies()
	for _, p := range []port{n.replication, n.control} {
		proxy, err := n.cluster.network.proxy(t.Context(), n.id, p)
		must(t, err)
		n.proxies = append(n.proxies, proxy)
	}

	cmd := exec.Command(harness.Binary(t), "serve", file)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	exited, started := make(chan struct{}), make(chan error)
	go func() {
		runtime.LockOSThread() // To Linux the parent is this thread, so it must outlive the child.
		defer close(exited)
		err := cmd.Start()
		if started <- err; err == nil {
			n.status = cmd.Wait()
		}
	}()
	must(t, <-started)
	n.process, n.exited = cmd.Process, exited
}

func (n *node) serves() bool {
	address := n.address
	if !n.isBroker() {
		address = n.control.private
	}
	conn, err := net.Dial("tcp", address)
	return err == nil && conn.Close() == nil
}

func (n *node) hasExited() bool {
	select {
	case <-n.exited:
		return true
	default:
		return false
	}
}

func (n *node) signal(s syscall.Signal) {
	n.cluster.t.Helper()
	n.cluster.note("node %d: %v", n.id, s)
	must(n.cluster.t, n.process.Signal(s))
}

func (n *node) pause()  { n.signal(syscall.SIGSTOP) }
func (n *node) resume() { n.signal(syscall.SIGCONT) }

// kill is kill -9. The node's ports refuse connections afterwards.
func (n *node) kill() {
	n.closeProxies()
	n.vanish()
}

// vanish is the death of the node's machine, which refuses nothing.
func (n *node) vanish() {
	if n.process != nil {
		n.cluster.note("killing node %d", n.id)
		_ = n.process.Kill() // It may have exited.
		<-n.exited
		n.process = nil
	}
}

// stop is SIGTERM, which must end in success.
func (n *node) stop() {
	n.cluster.t.Helper()
	n.signal(syscall.SIGTERM)
	if err := n.awaitExit(); err != nil {
		n.cluster.t.Fatalf("node %d did not stop cleanly: %v", n.id, err)
	}
}

func (n *node) awaitExit() error {
	n.cluster.t.Helper()
	harness.Eventually(n.cluster.t, fmt.Sprintf("node %d exits", n.id), n.hasExited)
	n.process = nil
	n.closeProxies()
	return n.status
}

func (n *node) wipe() {
	n.cluster.note("wiping node %d", n.id)
	must(n.cluster.t, os.RemoveAll(n.data))
}

func (n *node) closeProxies() {
	for _, proxy := range n.proxies {
		_ = proxy.Close()
	}
	n.proxies = nil
}

func (n *node) logPath() string { return filepath.Join(n.home, "log") }

func (n *node) log() string {
	log, _ := os.ReadFile(n.logPath()) // One that never started has none.
	return string(log)
}
