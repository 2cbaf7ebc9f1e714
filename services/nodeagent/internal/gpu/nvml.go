//go:build linux && cgo

package gpu

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/dl"
	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

const libraryName = "libnvidia-ml.so.1"

// maxEventsPerCall keeps a storm of Xids from holding up the readings.
const maxEventsPerCall = 256

// A function is listed as its symbols, of which go-nvml calls the newest that exists. No other may be called.
var (
	requiredFunctions = []string{
		"nvmlInit _v2", "nvmlDeviceGetCount _v2", "nvmlDeviceGetHandleByIndex _v2", "nvmlDeviceGetUUID", "nvmlDeviceGetName",
	}
	optionalFunctions = []string{
		"nvmlSystemGetDriverVersion", "nvmlDeviceGetCudaComputeCapability", "nvmlDeviceGetVirtualizationMode", "nvmlDeviceGetMigMode",
		"nvmlDeviceGetMemoryInfo", "nvmlDeviceGetMemoryInfo_v2", "nvmlDeviceGetUtilizationRates", "nvmlDeviceGetPowerUsage",
		"nvmlDeviceGetEnforcedPowerLimit", "nvmlDeviceGetTemperature", "nvmlDeviceGetTemperatureV", "nvmlDeviceGetCurrentClocksEventReasons",
		"nvmlDeviceGetCurrentClocksThrottleReasons", "nvmlDeviceGetTotalEccErrors", "nvmlDeviceGetRemappedRows",
		"nvmlDeviceGetRetiredPagesPendingStatus", "nvmlDeviceGetFieldValues", "nvmlDeviceGetComputeMode", "nvmlDeviceGetPersistenceMode",
		"nvmlDeviceGetGpuFabricInfo", "nvmlDeviceGetComputeRunningProcesses _v2 _v3", "nvmlDeviceGetMPSComputeRunningProcesses _v2 _v3",
		"nvmlEventSetCreate", "nvmlEventSetFree", "nvmlDeviceGetSupportedEventTypes", "nvmlDeviceRegisterEvents", "nvmlEventSetWait _v2",
	}
)

type nvmlLibrary struct {
	// has holds the functions that exist, by their first symbol.
	has map[string]bool
	// renewed is when status last replaced the set of events.
	renewed time.Time

	mu    sync.Mutex
	known map[int]knownCard
	// events is nil if the driver gives none.
	events nvml.EventSet
}

type knownCard struct {
	device nvml.Device
	card   Card
}

// openLibrary looks at the library before go-nvml does, whose first call would end the process if it were another one.
func openLibrary() (library, answer) {
	file := dl.New(libraryName, dl.RTLD_LAZY|dl.RTLD_GLOBAL)
	if err := file.Open(); err != nil {
		return nil, answer{Down: noLibrary + err.Error()}
	}
	l := &nvmlLibrary{has: map[string]bool{}, known: map[int]knownCard{}}
	lacking := func(functions []string) (names []string) {
		for _, function := range functions {
			name, versions, _ := strings.Cut(function, " ")
			l.has[name] = slices.ContainsFunc(append(strings.Fields(versions), ""), func(version string) bool { return file.Lookup(name+version) == nil })
			if !l.has[name] {
				names = append(names, name)
			}
		}
		return names
	}
	if missing := lacking(requiredFunctions); len(missing) > 0 {
		path, _ := file.Path()
		return nil, answer{Down: fmt.Sprintf("%s is not a usable NVML library: it lacks %s", path, missing[0])}
	}
	driver := Driver{Lacks: lacking(optionalFunctions)}
	if code := nvml.Init(); code != nvml.SUCCESS {
		return nil, answer{Down: describe(code)}
	}
	if l.has["nvmlSystemGetDriverVersion"] {
		driver.Version, _ = nvml.SystemGetDriverVersion()
	}
	if l.has["nvmlEventSetCreate"] && l.has["nvmlDeviceRegisterEvents"] && l.has["nvmlEventSetWait"] {
		if set, code := nvml.EventSetCreate(); code == nvml.SUCCESS {
			l.events = set
		}
	}
	first := l.status()
	first.Driver = driver
	return l, first
}

// describe has words of its own, since printing a code would call the library.
func describe(code nvml.Return) string {
	switch code {
	case nvml.ERROR_DRIVER_NOT_LOADED:
		return "the NVIDIA kernel driver is not loaded"
	case nvml.ERROR_LIB_RM_VERSION_MISMATCH:
		return "the NVIDIA library and the kernel driver have different versions, as after an upgrade without a reboot"
	case nvml.ERROR_NO_PERMISSION:
		return "this user may not open the NVIDIA devices"
	case nvml.ERROR_GPU_IS_LOST:
		return "the GPU has fallen off the bus"
	case nvml.ERROR_RESET_REQUIRED:
		return "the GPU needs a reset"
	default:
		return fmt.Sprintf("NVML gives error %d", int(code))
	}
}

func (l *nvmlLibrary) status() answer {
	count, code := nvml.DeviceGetCount()
	switch {
	case code != nvml.SUCCESS:
		return answer{Down: describe(code)}
	case count == 0:
		return answer{Down: "the NVIDIA driver finds no GPU"}
	}
	a := answer{Count: count}
	for i, events := 0, l.eventSet(); events != nil && i < maxEventsPerCall; i++ {
		event, code := events.Wait(0)
		if code != nvml.SUCCESS {
			if code != nvml.ERROR_TIMEOUT {
				l.renewEvents()
			}
			break
		}
		if uuid := l.uuidOf(event.Device); uuid != "" && event.EventType == nvml.EventTypeXidCriticalError {
			a.Xids = append(a.Xids, Xid{UUID: uuid, Number: int(event.EventData)})
		}
	}
	return a
}

func (l *nvmlLibrary) eventSet() nvml.EventSet {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.events
}

// renewEvents starts a set without the cards that are lost. One of those fails every wait, which would hide the others' Xids.
func (l *nvmlLibrary) renewEvents() {
	if time.Since(l.renewed) < time.Minute {
		return
	}
	l.renewed = time.Now()
	fresh, code := nvml.EventSetCreate()
	if code != nvml.SUCCESS {
		return
	}
	l.mu.Lock()
	old, known := l.events, maps.Clone(l.known)
	l.events = fresh
	l.mu.Unlock()
	for _, card := range known {
		l.subscribe(card.device)
	}
	if l.has["nvmlEventSetFree"] {
		_ = old.Free()
	}
}

// uuidOf does not ask the card, which may be past answering.
func (l *nvmlLibrary) uuidOf(device nvml.Device) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, known := range l.known {
		if known.device == device {
			return known.card.UUID
		}
	}
	return ""
}

func (l *nvmlLibrary) read(index int) answer {
	l.mu.Lock()
	known, identified := l.known[index]
	l.mu.Unlock()
	p := &probe{has: l.has, device: known.device, Reading: Reading{Card: known.card}}
	if !identified && p.identify(index) {
		l.subscribe(p.device)
		l.mu.Lock()
		l.known[index], identified = knownCard{p.device, p.Card}, true
		l.mu.Unlock()
	}
	if identified {
		p.measure()
	}
	if !p.Answered() {
		p.Reading = Reading{Card: p.Card, Lost: p.Lost, Trouble: p.Trouble, Forbidden: p.Forbidden}
	}
	return answer{Reading: &p.Reading}
}

// subscribe may fail: the card is then judged by its readings alone.
func (l *nvmlLibrary) subscribe(device nvml.Device) {
	wanted := uint64(nvml.EventTypeXidCriticalError)
	if l.has["nvmlDeviceGetSupportedEventTypes"] {
		if supported, code := device.GetSupportedEventTypes(); code == nvml.SUCCESS {
			wanted &= supported
		}
	}
	if events := l.eventSet(); events != nil && wanted != 0 {
		_ = device.RegisterEvents(wanted, events)
	}
}
