module github.com/berth-scheduler/berth/test

go 1.26.8

require github.com/berth-scheduler/berth v0.0.0

replace github.com/berth-scheduler/berth => ../
