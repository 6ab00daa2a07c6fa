// selfprof CPU HEAP: writes Go's own profiles of a known function.
package main

import (
	"context"
	"os"
	"runtime"
	"runtime/pprof"
)

var kept [][]byte

//go:noinline
func grind() (sum int) {
	for i := 0; i < 600000000; i++ {
		sum += i ^ sum
	}
	kept = append(kept, make([]byte, 8<<20))
	return sum
}

func create(path string) *os.File {
	file, err := os.Create(path)
	if err != nil {
		panic(err)
	}
	return file
}

func main() {
	if err := pprof.StartCPUProfile(create(os.Args[1])); err != nil {
		panic(err)
	}
	pprof.Do(context.Background(), pprof.Labels("tenant", "blue"), func(context.Context) { grind() })
	pprof.StopCPUProfile()
	runtime.GC()
	runtime.GC()
	if err := pprof.WriteHeapProfile(create(os.Args[2])); err != nil {
		panic(err)
	}
}
