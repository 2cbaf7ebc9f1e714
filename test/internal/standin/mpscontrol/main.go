//go:build linux

// Mpscontrol stands in for nvidia-cuda-mps-control: the daemon, its server and the tool that talks to it.
//
// The file "mps" beside the program says how it misbehaves, and "mps.log" there gets a line for each thing that a test looks for.
package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const serverName = "nvidia-cuda-mps-server"

var socket = filepath.Join(os.Getenv("CUDA_MPS_PIPE_DIRECTORY"), "control")

func beside(name string) string {
	program, _ := os.Executable()
	return filepath.Join(filepath.Dir(program), name)
}

func mode() string {
	text, _ := os.ReadFile(beside("mps"))
	return string(text)
}

func appendLine(path, format string, args ...any) {
	if file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err == nil {
		_, _ = fmt.Fprintf(file, format+"\n", args...)
		_ = file.Close()
	}
}

func note(format string, args ...any) { appendLine(beside("mps.log"), format, args...) }

func fail(message any) {
	fmt.Fprintln(os.Stderr, message)
	os.Exit(1)
}

// liveWithTheTest returns once the test has removed its files, so that a test that fails leaves nothing behind.
func liveWithTheTest() {
	for log := beside("mps.log"); ; time.Sleep(50 * time.Millisecond) {
		if _, err := os.Stat(log); err != nil {
			return
		}
	}
}

func main() {
	multiuser := slices.Contains(os.Args, "-multiuser-server")
	switch {
	case os.Args[0] == serverName && mode() == "crash-loop":
		fail("the server has crashed")
	case os.Args[0] == serverName:
		liveWithTheTest()
	case len(os.Args) == 1:
		control()
	case mode() == "no-start":
		fail("the daemon cannot start")
	case mode() == "old" && multiuser:
		fail("invalid option")
	default:
		go serve(multiuser)
		liveWithTheTest()
	}
}

func control() {
	conn, err := net.Dial("unix", socket)
	if err != nil {
		fail("Cannot find MPS control daemon process")
	}
	_, _ = io.Copy(conn, os.Stdin)
	_, _ = io.Copy(os.Stdout, conn)
}
