//go:build linux && cgo

package gpu

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/berth-scheduler/berth/pkg/model"
)

// probe makes one reading of one card.
type probe struct {
	Reading
	has    map[string]bool
	device nvml.Device
}

// call gives nil for a function that the library lacks, or that fails. A card that is lost is asked nothing more.
func call[T any](p *probe, function string, get func() (T, nvml.Return)) *T {
	if !p.has[function] || !p.Answered() {
		return nil
	}
	value, code := get()
	if code == nvml.ERROR_GPU_IS_LOST || code == nvml.ERROR_RESET_REQUIRED {
		p.Lost = describe(code)
	}
	if code != nvml.SUCCESS {
		return nil
	}
	return &value
}

// vital is call for what every working card can answer. A lost card may give any error.
func vital[T any](p *probe, function string, get func() (T, nvml.Return)) *T {
	code := nvml.SUCCESS
	value := call(p, function, func() (value T, _ nvml.Return) {
		value, code = get()
		return value, code
	})
	absent := []nvml.Return{nvml.SUCCESS, nvml.ERROR_NOT_SUPPORTED, nvml.ERROR_NO_PERMISSION, nvml.ERROR_FUNCTION_NOT_FOUND, nvml.ERROR_ARGUMENT_VERSION_MISMATCH}
	if p.Lost == "" && !slices.Contains(absent, code) {
		p.Trouble = describe(code)
	}
	return value
}

func convert[From, To any](value *From, change func(From) To) *To {
	if value == nil {
		return nil
	}
	return new(change(*value))
}

func orZero[T any](value *T) (zero T) {
	if value == nil {
		return zero
	}
	return *value
}

func mebibytes(bytes uint64) model.Size { return model.Size(bytes >> 20) }

func (p *probe) identify(index int) bool {
	p.Index = index
	p.device = orZero(vital(p, "nvmlDeviceGetHandleByIndex", func() (nvml.Device, nvml.Return) { return nvml.DeviceGetHandleByIndex(index) }))
	if p.device != nil {
		p.UUID = orZero(vital(p, "nvmlDeviceGetUUID", p.device.GetUUID))
	}
	if p.UUID == "" {
		p.Forbidden = p.Answered()
		return false
	}
	p.Name = orZero(vital(p, "nvmlDeviceGetName", p.device.GetName))
	p.Capability = orZero(call(p, "nvmlDeviceGetCudaComputeCapability", func() (model.Milli, nvml.Return) {
		major, minor, code := p.device.GetCudaComputeCapability()
		return model.Milli(major)*model.One + model.Milli(minor)*model.One/10, code
	}))
	p.Virtual = orZero(call(p, "nvmlDeviceGetVirtualizationMode", p.device.GetVirtualizationMode)) == nvml.GPU_VIRTUALIZATION_MODE_VGPU
	return p.Answered()
}

func (p *probe) measure() {
	d := p.device
	p.measureMemory()
	p.MIG = orZero(call(p, "nvmlDeviceGetMigMode", func() (bool, nvml.Return) {
		current, _, code := d.GetMigMode()
		return current == nvml.DEVICE_MIG_ENABLE, code
	}))
	p.Utilization = convert(call(p, "nvmlDeviceGetUtilizationRates", d.GetUtilizationRates), func(u nvml.Utilization) int { return int(u.Gpu) })
	watts := func(milliwatts uint32) float64 { return float64(milliwatts) / 1000 }
	p.Watts = convert(call(p, "nvmlDeviceGetPowerUsage", d.GetPowerUsage), watts)
	p.WattsLimit = convert(call(p, "nvmlDeviceGetEnforcedPowerLimit", d.GetEnforcedPowerLimit), watts)
	p.Celsius = convert(call(p, "nvmlDeviceGetTemperatureV", d.GetTemperatureV().V1), func(t nvml.Temperature) int { return int(t.Temperature) })
	if p.Celsius == nil {
		p.Celsius = call(p, "nvmlDeviceGetTemperature", func() (int, nvml.Return) {
			celsius, code := d.GetTemperature(nvml.TEMPERATURE_GPU)
			return int(celsius), code
		})
	}
	if p.ClockReasons = call(p, "nvmlDeviceGetCurrentClocksEventReasons", d.GetCurrentClocksEventReasons); p.ClockReasons == nil {
		p.ClockReasons = call(p, "nvmlDeviceGetCurrentClocksThrottleReasons", d.GetCurrentClocksThrottleReasons)
	}
	p.ComputeMode = convert(call(p, "nvmlDeviceGetComputeMode", d.GetComputeMode), func(mode nvml.ComputeMode) int { return int(mode) })
	p.Persistent = convert(call(p, "nvmlDeviceGetPersistenceMode", d.GetPersistenceMode), func(s nvml.EnableState) bool { return s == nvml.FEATURE_ENABLED })
	fabric := orZero(call(p, "nvmlDeviceGetGpuFabricInfo", d.GetGpuFabricInfo)).State
	p.FabricPending = fabric == nvml.GPU_FABRIC_STATE_NOT_STARTED || fabric == nvml.GPU_FABRIC_STATE_IN_PROGRESS
	p.measureHealth()
	p.listProcesses()
}

func (p *probe) measureMemory() {
	if m := vital(p, "nvmlDeviceGetMemoryInfo_v2", p.device.GetMemoryInfo_v2); m != nil {
		p.Memory, p.MemoryUsed = mebibytes(m.Total), new(mebibytes(m.Used))
		p.Reserved = p.Memory - mebibytes(m.Total-min(m.Reserved, m.Total))
	} else if m := vital(p, "nvmlDeviceGetMemoryInfo", p.device.GetMemoryInfo); m != nil {
		// This older call counts what is reserved as used.
		p.Memory, p.MemoryUsed = mebibytes(m.Total), new(mebibytes(m.Used))
	}
}

func (p *probe) measureHealth() {
	errorsOf := func(kind nvml.MemoryErrorType) *uint64 {
		return call(p, "nvmlDeviceGetTotalEccErrors", func() (uint64, nvml.Return) { return p.device.GetTotalEccErrors(kind, nvml.VOLATILE_ECC) })
	}
	p.Corrected, p.Uncorrected = errorsOf(nvml.MEMORY_ERROR_TYPE_CORRECTED), errorsOf(nvml.MEMORY_ERROR_TYPE_UNCORRECTED)
	type remapping struct{ pending, failed bool }
	rows := call(p, "nvmlDeviceGetRemappedRows", func() (remapping, nvml.Return) {
		_, _, pending, failed, code := p.device.GetRemappedRows()
		return remapping{pending, failed}, code
	})
	if rows != nil {
		p.RepairPending, p.RemapFailed = rows.pending, rows.failed
	} else {
		p.RepairPending = orZero(call(p, "nvmlDeviceGetRetiredPagesPendingStatus", p.device.GetRetiredPagesPendingStatus)) == nvml.FEATURE_ENABLED
	}
	p.Recovery = call(p, "nvmlDeviceGetFieldValues", func() (int, nvml.Return) {
		fields := []nvml.FieldValue{{FieldId: nvml.FI_DEV_GET_GPU_RECOVERY_ACTION}}
		if code := p.device.GetFieldValues(fields); code != nvml.SUCCESS {
			return 0, code
		}
		return int(binary.NativeEndian.Uint32(fields[0].Value[:])), nvml.Return(fields[0].NvmlReturn)
	})
}

// listProcesses joins both lists, since drivers differ in which of them has the clients of MPS.
func (p *probe) listProcesses() {
	plain := call(p, "nvmlDeviceGetComputeRunningProcesses", p.device.GetComputeRunningProcesses)
	if plain == nil {
		return
	}
	p.Processes = []Process{}
	for _, info := range slices.Concat(*plain, orZero(call(p, "nvmlDeviceGetMPSComputeRunningProcesses", p.device.GetMPSComputeRunningProcesses))) {
		at := slices.IndexFunc(p.Processes, func(process Process) bool { return process.PID == int(info.Pid) })
		if at < 0 {
			at, p.Processes = len(p.Processes), append(p.Processes, Process{PID: int(info.Pid)})
		}
		if process := &p.Processes[at]; info.UsedGpuMemory != math.MaxUint64 {
			process.Memory = new(max(orZero(process.Memory), mebibytes(info.UsedGpuMemory)))
		}
	}
}
