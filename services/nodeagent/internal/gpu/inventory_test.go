package gpu

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/pkg/model"
)

var noon = time.Date(2027, 1, 5, 12, 0, 0, 123456789, time.FixedZone("", 3600))

// surveyOf has a reading for each word: a letter is an H100 with that UUID, "t" a small card, "!" one that is lost and "?" one that hangs.
func surveyOf(cards string) *Survey {
	s := &Survey{At: noon}
	for index, word := range strings.Fields(cards) {
		r := Reading{Card: Card{UUID: word, Name: "NVIDIA H100 80GB HBM3", Memory: 81559, Reserved: 470}, Uncorrected: new(uint64(0)), Recovery: new(0)}
		switch word {
		case "t":
			r.Name, r.Memory = "NVIDIA T400", 4096
		case "!":
			r = Reading{Lost: "lost"}
		case "?":
			r = Reading{Trouble: "hung"}
		}
		r.Index = index
		s.Readings = append(s.Readings, r)
	}
	return s
}

// layout has each slot's UUID, followed by "!" if it is out of service.
func layout(v *Inventory) string {
	var words []string
	for _, slot := range v.Slots {
		if slot.Fault != nil {
			slot.UUID += "!"
		}
		words = append(words, slot.UUID)
	}
	return strings.Join(words, " ")
}

func TestCardsKeepTheirPlaces(t *testing.T) {
	for name, c := range map[string]struct {
		surveys []string
		want    string
	}{
		"renumbered":                          {[]string{"a b c", "c a b"}, "a b c"},
		"gone":                                {[]string{"a b c", "a c"}, "a b! c"},
		"gone and back":                       {[]string{"a b c", "a c", "a b c"}, "a b! c"},
		"lost before it is identified":        {[]string{"a b c", "a ! c"}, "a b! c"},
		"slow to be identified":               {[]string{"a b c", "a ? c"}, "a b c"},
		"one lost and one slow":               {[]string{"a b c", "? b !"}, "a b c!"},
		"lost at the very first start":        {[]string{"a ! c"}, "a ! c"},
		"found after the very first start":    {[]string{"a ! c", "a b c"}, "a b c"},
		"replaced":                            {[]string{"a b c", "a c", "a x c"}, "a x c"},
		"added":                               {[]string{"a b", "x a b"}, "a b x"},
		"a card of another model":             {[]string{"t t a"}, "a"},
		"the card of another model is lost":   {[]string{"t a", "! a"}, "a"},
		"only the card of another model left": {[]string{"t a", "t"}, "a!"},
		"all replaced by a better model":      {[]string{"t", "a b"}, "a b"},
	} {
		var v Inventory
		for _, cards := range c.surveys {
			v.Update(surveyOf(cards), nil, nil)
		}
		assert.Equal(t, c.want, layout(&v), name)
	}
}

func TestTheSmallestCardDecidesEvenWhileItIsLost(t *testing.T) {
	var v Inventory
	s := surveyOf("a b")
	s.Readings[1].Reserved = 559
	v.Update(s, nil, nil)
	v.Update(surveyOf("a !"), nil, nil)
	var h model.Hardware
	v.Describe(&h, 1000)
	assert.Equal(t, model.Hardware{GPUs: 2, GPUModel: "H100", GPUMemory: 80_000}, h)
}

func TestModelsHaveShortNames(t *testing.T) {
	for name, want := range map[string]string{
		"NVIDIA H100 80GB HBM3": "H100", "NVIDIA H100 NVL": "H100", "NVIDIA A100-SXM4-40GB": "A100", "Tesla T4": "T4", "Tesla V100-SXM2-16GB": "V100",
		"NVIDIA A10G": "A10G", "NVIDIA L40S": "L40S", "NVIDIA GH200 480GB": "GH200", "NVIDIA B300 SXM6 AC": "B300", "GRID A100-4C": "A100",
		"NVIDIA GeForce RTX 4090": "RTX-4090", "NVIDIA RTX 6000 Ada Generation": "RTX-6000-Ada", "NVIDIA": "GPU",
	} {
		assert.Equal(t, want, (&Card{Name: name}).Model())
	}
}

func TestEachXidHasOneClass(t *testing.T) {
	seen := map[int]bool{}
	for _, numbers := range standardXids {
		for _, number := range numbers {
			assert.False(t, seen[number], number)
			seen[number] = true
		}
	}
	assert.Equal(t, XidSuspect, XidTable{}.Class(109))
	assert.Equal(t, XidSuspect, XidTable{}.Class(9999))
}

func TestWhatTakesACardOutOfService(t *testing.T) {
	type step struct {
		after       time.Duration
		xids        []int
		uncorrected uint64
		jobs        string
		recovery    int
	}
	for name, c := range map[string]struct {
		steps []step
		want  string
	}{
		"errors from before the first look": {[]step{{uncorrected: 5}, {uncorrected: 5}}, ""},
		"a rise":                            {[]step{{}, {uncorrected: 1}}, "risen from 0 to 1"},
		"a rise after the count was reset":  {[]step{{uncorrected: 5}, {}, {uncorrected: 1}}, "risen from 0 to 1"},
		"a rise that was contained":         {[]step{{xids: []int{94}}, {after: time.Second, uncorrected: 1}, {after: time.Hour, uncorrected: 1}}, ""},
		"a rise long after":                 {[]step{{xids: []int{94}}, {after: time.Hour, uncorrected: 1}}, "risen"},
		"one burst of a suspect Xid":        {[]step{{xids: []int{109, 109}}}, ""},
		"a suspect Xid again, with no job":  {[]step{{xids: []int{109}}, {after: time.Hour, xids: []int{109}}}, "Xid 109"},
		"a suspect Xid from another job":    {[]step{{xids: []int{109}, jobs: "1"}, {xids: []int{999}, jobs: "2"}}, "Xid 999"},
		"suspect Xids from one job":         {[]step{{xids: []int{109}, jobs: "1"}, {xids: []int{109}, jobs: "1 2"}, {xids: []int{999}, jobs: "1 3"}}, ""},
		"no one job was there for all":      {[]step{{xids: []int{109}, jobs: "1 2"}, {xids: []int{109}, jobs: "1 3"}, {xids: []int{109}, jobs: "2 3"}}, "Xid 109"},
		"a drain lasts":                     {[]step{{recovery: 4}, {}}, "drained"},
		"a drain gives way to worse":        {[]step{{recovery: 4}, {recovery: 4, xids: []int{79}}, {recovery: 4}}, "Xid 79"},
		"a suspect Xid much later":          {[]step{{xids: []int{109}}, {after: 25 * time.Hour, xids: []int{109}}}, ""},
		"the first cause stands":            {[]step{{xids: []int{13, 48, 79}}, {xids: []int{79}}}, "Xid 48"},
	} {
		var v Inventory
		for _, step := range c.steps {
			s := surveyOf("a b")
			s.At, s.Readings[0].Uncorrected = noon.Add(step.after), new(step.uncorrected)
			s.Jobs, s.Readings[0].Recovery = map[string][]string{"a": strings.Fields(step.jobs)}, new(step.recovery)
			for _, number := range step.xids {
				s.Xids = append(s.Xids, Xid{UUID: "a", Number: number})
			}
			v.Update(s, nil, nil)
		}
		if c.want == "" {
			assert.Equal(t, "a b", layout(&v), name)
		} else if assert.Equal(t, "a! b", layout(&v), name) {
			assert.Contains(t, v.Slots[0].Fault.Message, c.want, name)
			assert.Equal(t, c.want == "drained", v.Slots[0].Fault.Draining, name)
		}
	}
}

func TestAResumedCardMustShowThatItIsSound(t *testing.T) {
	var v Inventory
	v.Update(surveyOf("a b"), nil, nil)
	v.Update(surveyOf("a !"), nil, nil)
	for _, s := range []*Survey{surveyOf("a !"), surveyOf("a ?"), {At: noon, Down: "down"}} {
		since := v.Slots[1].Fault.Since
		v.Update(s, nil, map[int]time.Time{1: since})
		require.NotNil(t, v.Slots[1].Fault)
		assert.False(t, v.Slots[1].Fault.Passing)
		assert.NotEqual(t, since, v.Slots[1].Fault.Since, "the cluster must see that it was checked")
	}
	v.Update(surveyOf("a b"), nil, map[int]time.Time{1: noon.Add(-time.Hour)})
	assert.Equal(t, "a b!", layout(&v), "an earlier fault was resumed")
	v.Update(surveyOf("a b"), nil, map[int]time.Time{1: v.Slots[1].Fault.Since})
	assert.Equal(t, "a b", layout(&v))
}

func TestTheRecordKeepsFaultsExactly(t *testing.T) {
	var v Inventory
	v.Update(surveyOf("a b"), nil, nil)
	v.Slots[1].Condemn("stuck", noon)
	data, err := json.Marshal(v)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "gpus.json")
	require.NoError(t, os.WriteFile(path, data, 0o600))
	loaded, err := LoadInventory(path)
	require.NoError(t, err)
	assert.Equal(t, v.Slots[1].Health, loaded.Slots[1].Health)

	require.NoError(t, os.WriteFile(path, data[:10], 0o600))
	_, err = LoadInventory(path)
	assert.ErrorContains(t, err, "delete it to start afresh")
}
