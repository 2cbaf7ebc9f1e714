package intake

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
)

func (s *server) metricsHandler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.CollectorFunc(s.collectServices))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

// collectServices reads the state, so every intake gives the same figures.
func (s *server) collectServices(out chan<- prometheus.Metric) {
	select {
	case <-s.ready:
	default:
		return
	}
	var metrics []prometheus.Metric
	s.state.peek(func(state *cluster.State) {
		view := viewOf(state)
		for _, service := range state.Services {
			metrics = append(metrics, serviceMetrics(service, view.Service(service))...)
		}
	})
	for _, metric := range metrics {
		out <- metric
	}
}

func serviceMetrics(service *cluster.Service, status *model.ServiceStatus) (metrics []prometheus.Metric) {
	add := func(name, help string, kind prometheus.ValueType, value int, zone ...string) {
		labels := []string{"service", "zone"}[:1+len(zone)]
		description := prometheus.NewDesc("berth_service_"+name, help, labels, nil)
		metrics = append(metrics, prometheus.MustNewConstMetric(description, kind, float64(value), append([]string{service.Spec.Name}, zone...)...))
	}
	survives := 0
	if status.SurvivesZoneLoss {
		survives = 1
	}
	add("survives_zone_loss", "1 if a ready copy would be left after the loss of any one zone.", prometheus.GaugeValue, survives)
	add("survival_changes_total", "How often that answer has changed.", prometheus.CounterValue, service.SurvivalChanges)
	add("desired_copies", "The copies that the service asks for.", prometheus.GaugeValue, *service.Spec.Copies)
	add("waiting_copies", "The copies that have no node yet.", prometheus.GaugeValue, status.Waiting)
	add("imbalance", "The difference between the zones with most and fewest ready copies.", prometheus.GaugeValue, status.Imbalance)
	add("revision", "The revision that new copies get.", prometheus.GaugeValue, status.Revision)
	const readyHelp = "The copies that get requests."
	for zone, ready := range status.Zones {
		add("ready_copies", readyHelp, prometheus.GaugeValue, ready, zone)
	}
	for _, zone := range status.EmptyZones {
		add("ready_copies", readyHelp, prometheus.GaugeValue, 0, zone)
	}
	return metrics
}
