// churn HEAP SMALL LARGE: allocates that many MiB in objects of two sizes, and writes Go's profile.
package main

import (
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
)

var sink []byte

//go:noinline
func small() { sink = make([]byte, 256) }

//go:noinline
func large() { sink = make([]byte, 256<<10) }

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func repeat(allocate func(), size int, mebibytes string) {
	count, err := strconv.Atoi(mebibytes)
	check(err)
	for i := 0; i < count<<20/size; i++ {
		allocate()
	}
}

func main() {
	repeat(small, 256, os.Args[2])
	repeat(large, 256<<10, os.Args[3])
	runtime.GC()
	runtime.GC()
	file, err := os.Create(os.Args[1])
	check(err)
	check(pprof.Lookup("allocs").WriteTo(file, 0))
}
