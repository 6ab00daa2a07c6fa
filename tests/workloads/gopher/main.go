// gopher SECONDS burns in Go, in the garbage collector, in the vDSO and, with cgo, in C.
package main

import (
	"os"
	"strconv"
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

//go:noinline
func work(until time.Time, done chan<- uint64) {
	var m mill
	grain := uint64(1)
	for time.Now().Before(until) {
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
	go work(time.Now().Add(time.Duration(seconds*float64(time.Second))), done)
	<-done
}
