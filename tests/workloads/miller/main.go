// miller MILLIONS does that many steps of arithmetic, in functions that are inlined.
package main

import (
	"os"
	"strconv"
)

func crush(grain uint64) uint64 {
	return (grain ^ grain>>7) * 6364136223846793005 // the hot line
}

func sift(grain uint64) uint64 {
	return crush(grain) + 1 // the line of the inner call
}

//go:noinline
func grind(grain uint64) uint64 {
	for i := 0; i < 1000000; i++ {
		grain = sift(grain) // the line of the outer call
	}
	return grain
}

func main() {
	millions, err := strconv.Atoi(os.Args[1])
	if err != nil {
		panic(err)
	}
	grain := uint64(1)
	for i := 0; i < millions; i++ {
		grain = grind(grain) // the line of the real call
	}
	if grain == 0 {
		os.Exit(1)
	}
}
