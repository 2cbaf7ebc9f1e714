// Package cgroup limits the CPU and memory of plain processes, with cgroup v2 or v1.
// It makes groups only directly below the one that the agent was started in.
package cgroup
