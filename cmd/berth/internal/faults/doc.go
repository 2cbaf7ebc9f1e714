// Package faults is the seeded fault simulation, and consists of tests.
//
// It runs several replicas of each service on a virtual clock, among model agents, clients and a model broker. It
// loses, delays and repeats their messages, crashes and freezes them, and steps their clocks. A judge checks the ten
// invariants of docs/architecture.md at every step. Then the faults end, and the cluster must converge.
//
// Every decision is made by the product's code: the four cores, the roster, the state and its snapshots.
// What is modelled is what talks to NATS or to the operating system.
package faults
