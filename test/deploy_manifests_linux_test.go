//go:build !race

package test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	policy "k8s.io/api/policy/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/berth-scheduler/berth/test/internal/harness"
)

const manifestDir = "../deploy/kubernetes"

// workload is what a StatefulSet, a Deployment and a DaemonSet have in common.
type workload struct {
	name     string
	selector *meta.LabelSelector
	pod      core.PodTemplateSpec
	claims   []core.PersistentVolumeClaim
}

type kustomization struct {
	meta.TypeMeta
	Namespace string              `json:"namespace"`
	Resources []string            `json:"resources"`
	Images    []map[string]string `json:"images"`
	Secrets   []struct {
		Name  string   `json:"name"`
		Files []string `json:"files"`
	} `json:"secretGenerator"`
}

type manifests struct {
	kustomization
	t         *testing.T
	files     []string
	namespace core.Namespace
	broker    apps.StatefulSet
	workloads []workload
	services  []core.Service
	budgets   []policy.PodDisruptionBudget
}

// decodeStrictly refuses what the API server would: a field that is unknown, repeated, in the wrong case or of the wrong type.
func decodeStrictly[T any](t *testing.T, file, document string) (into T) {
	t.Helper()
	data, err := yaml.YAMLToJSONStrict([]byte(document))
	require.NoError(t, err, file)
	problems, err := strictjson.UnmarshalStrict(data, &into)
	require.NoError(t, err, file)
	require.Empty(t, problems, file)
	return into
}

func readManifests(t *testing.T) *manifests {
	m := &manifests{t: t}
	paths, err := filepath.Glob(manifestDir + "/*.yaml")
	require.NoError(t, err)
	for _, path := range paths {
		if filepath.Base(path) == "kustomization.yaml" {
			m.kustomization = decodeStrictly[kustomization](t, path, readFile(t, path))
			continue
		}
		m.files = append(m.files, filepath.Base(path))
		for document := range strings.SplitSeq(readFile(t, path), "\n---\n") {
			m.add(path, document)
		}
	}
	return m
}

func (m *manifests) add(path, document string) {
	var kind meta.TypeMeta
	require.NoError(m.t, yaml.Unmarshal([]byte(document), &kind), path)
	switch kind.APIVersion + " " + kind.Kind {
	case "v1 Namespace":
		m.namespace = decodeStrictly[core.Namespace](m.t, path, document)
	case "v1 Service":
		m.services = append(m.services, decodeStrictly[core.Service](m.t, path, document))
	case "policy/v1 PodDisruptionBudget":
		m.budgets = append(m.budgets, decodeStrictly[policy.PodDisruptionBudget](m.t, path, document))
	case "apps/v1 StatefulSet":
		m.broker = decodeStrictly[apps.StatefulSet](m.t, path, document)
		m.workloads = append(m.workloads, workload{m.broker.Name, m.broker.Spec.Selector, m.broker.Spec.Template, m.broker.Spec.VolumeClaimTemplates})
	case "apps/v1 Deployment":
		d := decodeStrictly[apps.Deployment](m.t, path, document)
		m.workloads = append(m.workloads, workload{d.Name, d.Spec.Selector, d.Spec.Template, nil})
	case "apps/v1 DaemonSet":
		d := decodeStrictly[apps.DaemonSet](m.t, path, document)
		m.workloads = append(m.workloads, workload{d.Name, d.Spec.Selector, d.Spec.Template, nil})
	default:
		m.t.Fatalf("%s has a document of the unknown type %+v", path, kind)
	}
}

func (m *manifests) workload(name string) workload {
	at := slices.IndexFunc(m.workloads, func(w workload) bool { return w.name == name })
	require.GreaterOrEqual(m.t, at, 0, "there is no %s", name)
	return m.workloads[at]
}

// selected is the one workload whose pods have these labels.
func (m *manifests) selected(labels map[string]string) workload {
	m.t.Helper()
	matches := slices.DeleteFunc(slices.Clone(m.workloads), func(w workload) bool {
		for key, value := range labels {
			if w.pod.Labels[key] != value {
				return true
			}
		}
		return false
	})
	require.Len(m.t, matches, 1, "%v", labels)
	return matches[0]
}

// reached is the workload, and the port of its container, that a HOST:PORT leads to inside the cluster.
func (m *manifests) reached(address string) (name string, port int32) {
	m.t.Helper()
	for _, service := range m.services {
		hosts := []string{service.Name}
		if service.Name == m.broker.Spec.ServiceName && service.Spec.ClusterIP == core.ClusterIPNone && service.Spec.PublishNotReadyAddresses {
			for i := range *m.broker.Spec.Replicas {
				hosts = append(hosts, fmt.Sprintf("%s-%d.%s", m.broker.Name, i, service.Name))
			}
		}
		w := m.selected(service.Spec.Selector)
		for _, outer := range service.Spec.Ports {
			host, found := strings.CutSuffix(address, fmt.Sprintf(".%s.svc.cluster.local:%d", m.Namespace, outer.Port))
			for _, inner := range w.pod.Spec.Containers[0].Ports {
				if found && slices.Contains(hosts, host) && inner.Name == outer.TargetPort.StrVal {
					return w.name, inner.ContainerPort
				}
			}
		}
	}
	m.t.Fatalf("%s leads to no container", address)
	return "", 0
}

// expandArgs fills in a container's variables, as the kubelet does from these fields of its pod.
func expandArgs(t *testing.T, container core.Container, fields map[string]string) []string {
	args := slices.Clone(container.Args)
	for i := range args {
		for _, variable := range container.Env {
			value, known := fields[variable.ValueFrom.FieldRef.FieldPath]
			require.True(t, known, variable.Name)
			args[i] = strings.ReplaceAll(args[i], "$("+variable.Name+")", value)
		}
		require.NotContains(t, args[i], "$(")
	}
	return args
}

func flagValue(args []string, flag string) string {
	for _, arg := range args {
		if value, found := strings.CutPrefix(arg, flag+"="); found {
			return value
		}
	}
	return ""
}

// initForKubernetes runs a copy of init.sh, and returns the directory that stands for the kustomization's.
func initForKubernetes(t *testing.T) string {
	script := harness.WriteFile(t, "init.sh", readFile(t, manifestDir+"/init.sh"))
	_, err := runTool([]string{"PATH=" + filepath.Dir(harness.Binary) + ":" + os.Getenv("PATH")}, nil, "sh", script)
	require.NoError(t, err)
	return filepath.Dir(script)
}

func TestManifestsSelectTheirOwnPods(t *testing.T) {
	t.Parallel()
	m := readManifests(t)
	assert.ElementsMatch(t, m.files, append(m.Resources, "scaler.yaml"))
	assert.Equal(t, m.Namespace, m.namespace.Name)
	var protected []string
	for _, budget := range m.budgets {
		protected = append(protected, m.selected(budget.Spec.Selector.MatchLabels).name)
	}
	assert.ElementsMatch(t, strings.Fields("berth-nats berth-intake berth-matcher berth-ledger berth-placer berth-scaler"), protected)
	for _, w := range m.workloads {
		selectors := []*meta.LabelSelector{w.selector}
		for _, spread := range w.pod.Spec.TopologySpreadConstraints {
			selectors = append(selectors, spread.LabelSelector)
		}
		if affinity := w.pod.Spec.Affinity; affinity != nil {
			selectors = append(selectors, affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].LabelSelector)
		}
		for _, selector := range selectors {
			assert.Equal(t, w.name, m.selected(selector.MatchLabels).name)
		}
	}
}

func TestManifestsHaveTheNamesAndPortsThatInitWrites(t *testing.T) {
	t.Parallel()
	m, dir := readManifests(t), initForKubernetes(t)
	var server struct {
		Listen        string
		GatewayListen string `json:"gateway_listen"`
		Broker        struct {
			Servers []struct {
				Name, Address string
				RoutePort     int `json:"route_port"`
			}
		}
	}
	var context struct {
		URL     string
		Gateway string `json:"gateway_url"`
	}
	require.NoError(t, yaml.Unmarshal([]byte(readFile(t, dir+"/cluster/server.yaml")), &server))
	require.NoError(t, yaml.Unmarshal([]byte(readFile(t, dir+"/cluster/context.json")), &context))
	leads := func(address, to, listening string) {
		t.Helper()
		name, port := m.reached(strings.TrimPrefix(address, "https://"))
		assert.Equal(t, to, name)
		assert.Equal(t, listening, fmt.Sprint("0.0.0.0:", port))
	}
	leads(context.URL, "berth-intake", server.Listen)
	leads(context.Gateway, "berth-placer", server.GatewayListen)
	require.Len(t, server.Broker.Servers, int(*m.broker.Spec.Replicas))
	assert.Equal(t, apps.ParallelPodManagement, m.broker.Spec.PodManagementPolicy)
	for i, nats := range server.Broker.Servers {
		assert.Equal(t, fmt.Sprint(m.broker.Name, "-", i), nats.Name, "a server goes by its pod's name")
		host, port, err := net.SplitHostPort(nats.Address)
		require.NoError(t, err)
		leads(nats.Address, m.broker.Name, "0.0.0.0:"+port)
		leads(fmt.Sprint(host, ":", nats.RoutePort), m.broker.Name, fmt.Sprint("0.0.0.0:", nats.RoutePort))
	}
}

func TestManifestsGiveEachContainerItsFilesAndRealFlags(t *testing.T) {
	t.Parallel()
	m, dir := readManifests(t), initForKubernetes(t)
	secrets := map[string][]string{}
	for _, secret := range m.Secrets {
		for _, file := range secret.Files {
			assert.FileExists(t, filepath.Join(dir, file))
			secrets[secret.Name] = append(secrets[secret.Name], filepath.Base(file))
		}
	}
	needs := map[string]string{
		"agent": "agent.yaml", "nats": "server.yaml broker.pem broker.key", "intake": "server.yaml server.pem server.key",
		"placer": "server.yaml server.pem server.key", "matcher": "server.yaml", "ledger": "server.yaml", "scaler": "server.yaml",
	}
	require.Len(t, m.workloads, len(needs))
	for role, files := range needs {
		w := m.workload("berth-" + role)
		require.Len(t, w.pod.Spec.Containers, 1)
		container := w.pod.Spec.Containers[0]
		assert.Equal(t, m.Images[0]["name"], container.Image)

		mounts := map[string]string{}
		for _, mount := range container.VolumeMounts {
			mounts[mount.Name] = mount.MountPath
		}
		require.Len(t, mounts, len(w.pod.Spec.Volumes)+len(w.claims), role)
		for _, claim := range w.claims {
			assert.Equal(t, flagValue(container.Args, "--data-dir"), mounts[claim.Name])
		}
		configDir := "/etc/berth"
		for _, volume := range w.pod.Spec.Volumes {
			if volume.HostPath != nil {
				configDir = volume.HostPath.Path
				assert.Equal(t, configDir, mounts[volume.Name])
			} else {
				assert.Equal(t, "/etc/berth", mounts[volume.Name], role)
				assert.ElementsMatch(t, strings.Fields(files+" ca.pem"), secrets[volume.Secret.SecretName], role)
			}
		}
		assert.Equal(t, configDir+"/"+strings.Fields(files)[0], flagValue(container.Args, "--config"))

		// A command gets as far as reading its config only if it knows every argument.
		args := append([]string{"agent"}, container.Args...)
		if role != "agent" {
			args = container.Args
			assert.Equal(t, []string{"serve", role}, args[:2])
		}
		absent := filepath.Join(dir, "absent.yaml")
		assert.Regexp(t, regexp.QuoteMeta(absent)+".*no such file", harness.Run(t, nil, "", append(args, "--config", absent)...).Stderr)
		address := flagValue(args, "--health-listen")
		assert.Equal(t, []string{"berth", "health", address}, container.ReadinessProbe.Exec.Command)
		assert.Equal(t, []string{"berth", "health", "--live", address}, container.LivenessProbe.Exec.Command)
	}
	assert.Zero(t, harness.Run(t, nil, "", "health", "--live", "--help").Status)
	assert.Contains(t, harness.Run(t, nil, "", "agent", "--config", "-", "--nameserver", "dns.test").Stderr, `"dns.test" is not an IP address`)
}
