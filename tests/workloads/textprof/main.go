// textprof NAME DEBUG: prints one of Go's own profiles as text.
package main

import (
	"os"
	"runtime/pprof"
	"strconv"
)

func main() {
	debug, err := strconv.Atoi(os.Args[2])
	if err == nil {
		err = pprof.Lookup(os.Args[1]).WriteTo(os.Stdout, debug)
	}
	if err != nil {
		panic(err)
	}
}
