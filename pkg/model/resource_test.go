package model_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/pkg/model"
)

func object(t *testing.T, text string) model.Object {
	t.Helper()
	var o model.Object
	require.NoError(t, json.Unmarshal([]byte(text), &o))
	return o
}

func TestResourceValidation(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{`{"kind": "Queue", "name": "a", "policy": "p"}`, ""},
		{`{"kind": "Queue", "policy": "a/b"}`, "name policy"},
		{`{"kind": "InstanceType", "name": "ml.p5", "weight": 2.5}`, ""},
		{`{"kind": "InstanceType", "name": "ml.p5", "weight": 0}`, "weight"},
		{`{"kind": "Settings"}`, ""},
		{`{"kind": "Settings", "name": "mine", "max_preferences": 0, "key_retention": "0s", "node_lease": "10ms"}`, "name max_preferences key_retention node_lease"},
		{`{"kind": "Policy", "name": "p", "budgets": [{"name": "a", "share": 1, "budgets": [{"name": "a", "share": 1}, {"name": "b"}]}]}`, ""},
		{`{"kind": "Policy", "name": "p", "window": "400d", "default_min_runtime": "9h"}`, "window default_min_runtime budgets"},
		{`{"kind": "Policy", "name": "p", "budgets": [{"name": "a"}, {"name": "a"}]}`, "budgets budgets[1].name"},
		{
			`{"kind": "Policy", "name": "p", "budgets": [{"name": "a", "share": 1, "users": [""], "budgets": [{"name": "b", "share": -1, "max_gpu_hours": -1}]}]}`,
			"budgets[0].users budgets[0].budgets[0].share budgets[0].budgets[0].max_gpu_hours",
		},
		{`{"kind": "Fleet", "nodes": []}`, ""},
		{`{"kind": "Fleet", "nodes": [{"name": "a", "gpus": 65}, {"name": "a", "cpus": 1, "count": 100000}]}`, "nodes[0].gpus nodes[0].cpus nodes[1].name nodes[1].count"},
	} {
		o := object(t, c.text)
		assert.Equal(t, c.want, paths(t, o.Validate()), c.text)

		written, err := json.Marshal(o)
		require.NoError(t, err)
		assert.Equal(t, o, object(t, string(written)))
	}
}

func TestKindsAreFoundInAnyCase(t *testing.T) {
	for _, kind := range model.StoredKinds() {
		found, _ := model.NewResource(strings.ToUpper(kind)).Identity()
		assert.Equal(t, kind, found)
	}
	assert.Nil(t, model.NewResource(model.KindJob))
	assert.ErrorContains(t, json.Unmarshal([]byte(`{"kind": "Pod"}`), &model.Object{}), "not a kind")
}

func TestFleetExpandsWithDefaults(t *testing.T) {
	fleet := model.Fleet{Nodes: []model.NodeGroup{
		{Name: "a", Count: new(2), Hardware: model.Hardware{InstanceType: "p5", Zone: "z"}},
		{Name: "none", Count: new(0)},
		{Name: "b"},
	}}
	p5 := model.Hardware{InstanceType: "p5", Zone: "z", Pool: model.DefaultPool}
	assert.Equal(t, []model.NodeSpec{
		{Name: "a-0", Hardware: p5},
		{Name: "a-1", Hardware: p5},
		{Name: "b-0", Hardware: model.Hardware{InstanceType: "b", Zone: model.DefaultZone, Pool: model.DefaultPool}},
	}, fleet.Expand())
}

func TestDefaultsKeepWhatWasGiven(t *testing.T) {
	written, err := json.Marshal((&model.Policy{Name: "p", Preemption: new(false)}).WithDefaults())
	require.NoError(t, err)
	assert.JSONEq(t, `{"name": "p", "window": "7d", "max_min_runtime": "8h", "meter": "gpus", "default_min_runtime": "0s", "preemption": false, "budgets": null}`, string(written))

	settings := (&model.Settings{HoldAfter: new(model.Duration(0))}).WithDefaults()
	assert.Equal(t, model.Duration(0), *settings.HoldAfter)
	assert.Equal(t, 5, *settings.MaxPreferences)
}
