package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/cmd/berth/internal/config"
	"github.com/berth-scheduler/berth/internal/health"
)

// healthFlag is --health-listen. It is no field of the config file, which the processes of one machine share.
type healthFlag struct {
	health.Monitor
	address string
}

func addHealthFlag(cmd *cobra.Command) *healthFlag {
	f := &healthFlag{}
	cmd.Flags().StringVar(&f.address, "health-listen", "", "a loopback address at which to serve /healthz and /readyz, for berth health")
	return f
}

// serve answers checks until stop is called, and so also while the services shut down.
func (f *healthFlag) serve(log zerolog.Logger) (stop func(), err error) {
	if f.address == "" {
		return func() {}, nil
	}
	if config.CheckLoopback(f.address) != nil {
		return nil, usagef("--health-listen: %q is not a loopback address with a port, such as 127.0.0.1:7472", f.address)
	}
	listener, err := net.Listen("tcp", f.address)
	if err != nil {
		return nil, fmt.Errorf("listen for health checks: %w", err)
	}
	log.Info().Stringer("health_address", listener.Addr()).Msg("answering health checks")
	web := &http.Server{Handler: f.Handler(), ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = web.Serve(listener) }() // checks that go unanswered tell of a failure
	return func() { _ = web.Close() }, nil
}

func newHealthCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "health ADDRESS",
		Short: "Ask a process on this machine whether it is ready",
		Long: `Print how each service of a process stands, and exit with 0 if all are ready. A standby is ready.
The address is the --health-listen of berth serve or berth agent.`,
		Example: `  berth serve matcher --config server.yaml --health-listen 127.0.0.1:7472 &
  berth health 127.0.0.1:7472`,
		Args: arguments(1, 1),
	}
	live := cmd.Flags().Bool("live", false, "ask only whether the process answers")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if config.CheckLoopback(args[0]) != nil {
			return usagef("%q is not a loopback address with a port, such as 127.0.0.1:7472", args[0])
		}
		path := "/readyz"
		if *live {
			path = "/healthz"
		}
		answer, err := checkHealth(cmd.Context(), "http://"+args[0]+path)
		if err == nil {
			_, err = fmt.Fprintln(cmd.OutOrStdout(), answer)
		}
		return err
	}
	return cmd
}

func checkHealth(ctx context.Context, url string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", fmt.Errorf("the process does not answer: %w", errors.Unwrap(err))
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, 4<<10))
	answer := strings.TrimSpace(string(body))
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("not ready: %s", strings.ReplaceAll(answer, "\n", "; "))
	}
	return answer, err
}
