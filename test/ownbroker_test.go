package test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/test/internal/harness"
)

// ownServerConfig is that of docs/cluster.md, with the name, the address and the directory left open.
const ownServerConfig = `
server_name: %[1]s
listen: %[2]s
include accounts.conf
max_payload: 8MB
ping_interval: 2s
jetstream {store_dir: "%[3]s/%[1]s", sync_interval: always}
tls {cert_file: "%[3]s/broker.pem", key_file: "%[3]s/broker.key"}
`

// startOwnServer runs a stock NATS server from a config file, in the place of one of a deployment's brokers.
func startOwnServer(t *testing.T, d *harness.Deployment, place *harness.Member, edit func(config string) string) (stop func()) {
	t.Helper()
	path := filepath.Join(d.Dir, place.Name+".conf")
	require.NoError(t, os.WriteFile(path, []byte(edit(fmt.Sprintf(ownServerConfig, place.Name, place.Address, d.Dir))), 0o600))
	options, err := server.ProcessConfigFile(path)
	require.NoError(t, err)
	options.NoSigs = true
	own, err := server.NewServer(options)
	require.NoError(t, err)
	own.Start()
	stop = func() {
		own.Shutdown()
		own.WaitForShutdown()
	}
	t.Cleanup(stop)
	require.True(t, own.ReadyForConnections(harness.Patience))
	return stop
}

func TestAnOperatorsOwnNATSClusterRunsAJob(t *testing.T) {
	t.Parallel()
	d := harness.Deploy(t, harness.Plan{Brokers: 3, Copies: 1, Fleets: []string{uniformFleet("a", 1, 1)}, InitFlags: []string{"--own-nats"}})
	requireExit(t, d.Brokers[0].Start(), "no broker section")
	var routes []string
	for _, place := range d.Brokers {
		routes = append(routes, `"nats://`+place.RouteAddress+`"`)
	}
	for _, place := range d.Brokers {
		startOwnServer(t, d, place, func(config string) string {
			return config + fmt.Sprintf(`cluster {
				name: ours, listen: %s, routes: [%s]
				tls {cert_file: "%[3]s/broker.pem", key_file: "%[3]s/broker.key", ca_file: "%[3]s/ca.pem"}
			}`, place.RouteAddress, strings.Join(routes, ", "), d.Dir)
		})
	}
	d.Brokers = nil
	d.Up().Await(d.Submit("--gpus", "1", "--", "true"), model.Succeeded)
}

func TestABrokerThatIsNotSetUpAsNeededIsNamed(t *testing.T) {
	t.Parallel()
	d := harness.Deploy(t, harness.Plan{Brokers: 1, Copies: 1, InitFlags: []string{"--own-nats"}})
	place, matcher := d.Brokers[0], d.Matchers[0]
	accounts, err := os.ReadFile(filepath.Join(d.Dir, "accounts.conf"))
	require.NoError(t, err)
	start := func(old, replacement string) (stop func()) {
		return startOwnServer(t, d, place, func(config string) string {
			return strings.Replace(strings.Replace(config, "include accounts.conf", string(accounts), 1), old, replacement, 1)
		})
	}
	for _, c := range []struct{ old, replacement, reason string }{
		{", sync_interval: always", "", "nats-0 does not sync every write"},
		{"max_payload: 8MB", "", "nats-0 has a max_payload of 1048576"},
		{"jetstream {store", "# ", "no server has JetStream"},
		{"tls {", "# ", "secure connection not available"},
		{`user: "_service"`, `user: "other"`, "the server lacks Berth's accounts"},
		{`{service: {account: INTERNAL, subject: "berth.heartbeat.*"}}`, "", "NODES does not import berth.heartbeat.*"},
		{string(accounts[strings.Index(string(accounts), "authorization {"):]), "", "nats-0 has no auth_callout"},
	} {
		stop := start(c.old, c.replacement)
		requireExit(t, matcher.Start(), c.reason)
		stop()
	}

	stop := start("", "")
	d.Ledgers[0].EditConfig(strings.NewReplacer("replicas: 1", "replicas: 3").Replace)
	requireExit(t, d.Ledgers[0].Start(), "replicas is 3, and that takes as many servers")
	js, err := jetstream.New(d.Insider())
	require.NoError(t, err)
	_, err = js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "BERTH_LOG", Subjects: []string{"berth.log"}, MaxMsgs: 100})
	require.NoError(t, err)
	requireExit(t, matcher.Start(), "the stream BERTH_LOG exists with other settings: max_msgs is 100")
	stop()

	old := greetAsVersion(t, "2.10.29")
	matcher.EditConfig(strings.NewReplacer("tls://", "nats://", place.Address, old).Replace)
	requireExit(t, matcher.Start(), "the server elder runs NATS 2.10.29")
}

// greetAsVersion stands in for an old server, of which a service needs no more than the greeting.
func greetAsVersion(t *testing.T, version string) (address string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = fmt.Fprintf(conn, "INFO {\"server_name\": \"elder\", \"version\": %q, \"headers\": true, \"max_payload\": 1048576}\r\n", version)
			for lines := bufio.NewScanner(conn); lines.Scan(); {
				if lines.Text() == "PING" {
					_, _ = io.WriteString(conn, "PONG\r\n")
				}
			}
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}
