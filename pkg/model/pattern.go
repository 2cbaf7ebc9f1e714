package model

import (
	"regexp"
	"sync"
)

// pattern is compiled when it is first used, since every command would otherwise pay for all of them as it starts.
type pattern func() *regexp.Regexp

func newPattern(expression string) pattern {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

func (p pattern) matches(text string) bool { return p().MatchString(text) }
