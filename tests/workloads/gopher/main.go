// gopher SECONDS burns at least that CPU time in Go, in the garbage collector, in the vDSO and, with cgo, in C.
package main

import (
	"os"
	"strconv"
	"syscall"
	"time"
)

type mill struct{ flour [][]byte }

//go:noinline
func (m *mill) grind(grain uint64) uint64 {
	for i := 0; i < 100000; i++ {
		grain = (grain ^ grain>>7) * 6364136223846793005
	}
	return grain
}

//go:noinline
func (m *mill) store() {
	for i := 0; i < 300; i++ {
		m.flour = append(m.flour[len(m.flour)/2:], make([]byte, 1000))
		time.Now()
	}
}

func cpuSeconds() float64 {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		panic(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

//go:noinline
func work(seconds float64, done chan<- uint64) {
	var m mill
	grain := uint64(1)
	until, goal := time.Now().Add(time.Duration(seconds*float64(time.Second))), cpuSeconds()+seconds
	for time.Now().Before(until) || cpuSeconds() < goal {
		grain = m.grind(grain)
		m.store()
		foreign()
	}
	done <- grain
}

func main() {
	seconds, err := strconv.ParseFloat(os.Args[1], 64)
	if err != nil {
		panic(err)
	}
	done := make(chan uint64)
	go work(seconds, done)
	<-done
}
