package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/cmd/berth/internal/config"
	"github.com/berth-scheduler/berth/cmd/berth/internal/render"
	"github.com/berth-scheduler/berth/internal/manifest"
	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/services/nodeagent"
)

// ServerCommand is the hidden command that runs Serve.
const ServerCommand = "demo-server"

// Serve stands in for a model server until ctx ends, so that the demo needs no program but this one.
func Serve(ctx context.Context) error {
	web := &http.Server{
		Addr: net.JoinHostPort("127.0.0.1", os.Getenv("PORT")), ReadHeaderTimeout: patience,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = fmt.Fprintln(w, "hello from", os.Getenv("BERTH_NODE"))
		}),
	}
	context.AfterFunc(ctx, func() { _ = web.Close() })
	if err := web.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

const chatService = `kind: Settings
node_lease: 3s
---
{kind: Queue, name: serving, instance_types: [ml.g5.12xlarge]}
---
kind: Service
name: chat
copies: 6
command: [%s, ` + ServerCommand + `]
resources: {gpus: 1}
queue: serving
readiness: {http: /}
placement: {settle: 1s}
`

func tellZones(ctx context.Context, t *tour) error {
	program, err := os.Executable()
	if err != nil {
		return fmt.Errorf("find this program: %w", err)
	}
	t.say("Three more nodes join, one in each of the zones a, b and c. A service asks for six copies. Its lease and settle time are cut short for the demo.")
	_, errA := t.startZone(ctx, "a")
	_, errB := t.startZone(ctx, "b")
	cutPower, errC := t.startZone(ctx, "c")
	if err := errors.Join(errA, errB, errC); err != nil {
		return err
	}
	if err := t.apply(ctx, fmt.Sprintf(chatService, strconv.Quote(program))); err != nil {
		return err
	}
	if err := t.awaitZones(ctx, map[string]int{"a": 2, "b": 2, "c": 2}); err != nil {
		return err
	}

	t.say("Zone c loses power. The cluster does not know yet, but the gateway tries another copy when a connection fails.")
	if err := cutPower(); err != nil {
		return err
	}
	if err := t.askChat(ctx, 6); err != nil {
		return err
	}
	t.say("Once its node's lease has run out, its copies are replaced in the other zones.")
	if err := t.awaitZones(ctx, map[string]int{"a": 3, "b": 3}); err != nil {
		return err
	}

	t.say("Zone c returns. When it has stayed up for the settle time, copies move back one after another, each started before another is stopped.")
	if _, err := t.startZone(ctx, "c"); err != nil {
		return err
	}
	if err := t.awaitZones(ctx, map[string]int{"a": 2, "b": 2, "c": 2}); err != nil {
		return err
	}
	// Back to the usual lease, for a cluster that stays.
	return t.berth.DeleteResource(ctx, model.KindSettings, model.SettingsName)
}

// startZone runs an agent with one node until the cluster ends. The function ends it sooner, and all that it runs.
func (t *tour) startZone(ctx context.Context, zone string) (cutPower func() error, err error) {
	var access config.Agent
	data, err := os.ReadFile(t.agentFile)
	if err == nil {
		err = manifest.Decode(t.agentFile, data, &access)
	}
	if err != nil {
		return nil, fmt.Errorf("read how agents reach the cluster: %w", err)
	}
	node := model.NodeSpec{Name: "g5-" + zone, Hardware: model.Hardware{
		InstanceType: "ml.g5.12xlarge", Zone: zone, Pool: model.DefaultPool, GPUs: 4, GPUModel: "A10G", GPUMemory: 22 * model.GiB, CPUs: 48 * model.One, Memory: 192 * model.GiB,
	}}
	dir := filepath.Join(t.dir, "zone-"+zone)
	running, stop := context.WithCancel(t.lifetime)
	ready, ended := make(chan struct{}), make(chan error, 1)
	t.agents.Go(func() {
		defer stop()
		ended <- nodeagent.Run(running, nodeagent.Config{NATS: access.Target(), DataDir: dir, Nodes: []model.NodeSpec{node}, Log: t.log, Ready: func() { close(ready) }})
	})
	select {
	case <-ready:
	case err = <-ended:
		return nil, fmt.Errorf("the agent of zone %s has ended: %w", zone, err)
	case <-ctx.Done():
		return nil, fmt.Errorf("wait for zone %s: %w", zone, ctx.Err())
	}
	return func() error {
		stop()
		// The supervisor kills its tasks when its directory goes, and may be writing to it until then.
		err := <-ended
		for err == nil && os.RemoveAll(dir) != nil {
			err = ctx.Err()
		}
		return err
	}, nil
}

// awaitZones shows the service once its ready copies are all that it has, and stand so.
func (t *tour) awaitZones(ctx context.Context, zones map[string]int) error {
	for {
		service, err := t.berth.Service(ctx, "chat")
		if err != nil {
			return fmt.Errorf("wait until the zones have %v: %w", zones, err)
		}
		if status := service.Status; maps.Equal(status.Zones, zones) && len(status.Copies) == status.Ready {
			t.table("berth get services", render.Resources([]model.Object{{Resource: service}}, time.Now(), false)[0])
			return expect(status.SurvivesZoneLoss, "the service to survive the loss of a zone")
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// askChat requires every request to be answered from outside zone c.
func (t *tour) askChat(ctx context.Context, times int) error {
	if err := t.awaitSilence(ctx, "c"); err != nil {
		return err
	}
	var answers strings.Builder
	for range times {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, t.access.GatewayURL+"/chat/", nil)
		if err != nil {
			return err
		}
		request.Header.Set("Authorization", "Bearer "+t.access.Token)
		response, err := t.berth.HTTP.Do(request)
		if err != nil {
			return fmt.Errorf("ask the gateway: %w", err)
		}
		_, err = io.Copy(&answers, response.Body)
		if err := errors.Join(err, response.Body.Close(), expect(response.StatusCode == http.StatusOK, "an answer, not %s", response.Status)); err != nil {
			return err
		}
	}
	t.command(fmt.Sprintf(`for i in $(seq %d); do curl -H "Authorization: Bearer $TOKEN" $GATEWAY_URL/chat/; done`, times), answers.String())
	return expect(!strings.Contains(answers.String(), "g5-c"), "no answer from zone c")
}

// awaitSilence returns once no copy in a zone takes connections.
func (t *tour) awaitSilence(ctx context.Context, zone string) error {
	service, err := t.berth.Service(ctx, "chat")
	if err != nil {
		return err
	}
	for _, c := range service.Status.Copies {
		for c.Zone == zone {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", c.Address)
			if err != nil {
				break
			}
			_ = conn.Close()
			time.Sleep(5 * time.Millisecond)
		}
	}
	return ctx.Err()
}
