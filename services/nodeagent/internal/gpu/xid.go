package gpu

import "slices"

// XidClass is what is done about an Xid.
type XidClass string

// The classes of Xid.
const (
	// XidIgnored is only recorded.
	XidIgnored XidClass = "ignore"
	// XidApplication is a program's doing. The card stays in service, but the error hits every client of its MPS server.
	XidApplication XidClass = "application"
	// XidSuspect takes the card out of service if it comes again, from another job.
	XidSuspect XidClass = "suspect"
	// XidFault takes the card out of service.
	XidFault XidClass = "fault"
	// XidLink has fatal and harmless forms, which only the driver's recovery action tells apart.
	XidLink XidClass = "link"
)

// xidContained is an uncorrected ECC error that hit only one application.
const xidContained = 94

// standardXids follows the first action in NVIDIA's catalogue. It leaves out 109, on which NVIDIA's own tools disagree.
var standardXids = map[XidClass][]int{
	XidApplication: slices.Concat(
		[]int{8, 11, 13, 25, 31, 32, 39, 40, 41, 60, 75, 76, 77, 80, 88, 89, xidContained, 139}, span(68, 72), span(82, 86), span(96, 105), span(126, 135),
	),
	XidIgnored: {14, 37, 38, 43, 44, 45, 63, 66, 67, 92, 93, 106, 107, 108, 121, 137, 141, 152, 153, 154, 157, 160, 161},
	XidFault:   {46, 48, 54, 62, 64, 74, 79, 95, 110, 119, 120, 136, 140, 143, 151, 155, 156, 158},
	XidLink:    span(144, 150),
}

var xidMeanings = map[int]string{
	48: "a double-bit ECC error", 64: "memory could not be remapped", 74: "an NVLink error", 79: "the GPU has fallen off the bus; reboot the node",
	95: "an ECC error that could not be contained", 119: "the GSP has timed out", 120: "a GSP error", 140: "an ECC error that was not recovered",
	151: "reboot the node",
}

func span(first, last int) (numbers []int) {
	for number := first; number <= last; number++ {
		numbers = append(numbers, number)
	}
	return numbers
}

// XidTable has the Xids that are classed otherwise than by the standard table.
type XidTable map[int]XidClass

// Class is XidSuspect for a number that no table has.
func (t XidTable) Class(number int) XidClass {
	if class, found := t[number]; found {
		return class
	}
	for class, numbers := range standardXids {
		if slices.Contains(numbers, number) {
			return class
		}
	}
	return XidSuspect
}
