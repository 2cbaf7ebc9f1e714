// Package model holds what users write (job specs and resources) and what they
// read back (statuses and explanations), with the rules that make a spec valid.
package model
